/* A packet is a message and its CRC, in COBS, between two zeros. */
#include "esn_wire.h"

#define LONGEST_BLOCK 255 /* a COBS code that stands for no zero */

static void send(esn_link *link, const uint8_t *bytes, size_t size)
{
    const esn_port *port = link->storage->port;
    if (size && port->send(port->user, bytes, size))
        link->send_failed = true;
}

void esn_send_message(esn_link *link, uint8_t *message, uint32_t size)
{
    const uint8_t zero = 0;
    const uint32_t crc = esn_crc(0, message, size);
    memcpy(message + size, &crc, CRC_BYTES);
    size += CRC_BYTES;
    send(link, &zero, 1);
    for (uint32_t at = 0; at <= size;) {
        uint32_t length = 0;
        while (length < LONGEST_BLOCK - 1 && at + length < size && message[at + length])
            length++;
        send(link, &(uint8_t){(uint8_t)(length + 1)}, 1);
        send(link, message + at, length);
        at += length + (length < LONGEST_BLOCK - 1); /* and the zero that the code stands for */
    }
    send(link, &zero, 1);
}

void esn_send_notice(esn_link *link, int kind, uint16_t sequence)
{
    uint8_t notice[OVERHEAD] = {VERSION, (uint8_t)kind};
    memcpy(notice + 2, &sequence, sizeof sequence);
    esn_send_message(link, notice, HEAD_BYTES);
}

static void store(esn_link *link, uint8_t byte)
{
    const uint32_t room = link->storage->ctx->model->request_bytes;
    if (link->received < room)
        link->request[link->received] = byte;
    link->received += link->received <= room;
}

static bool is_whole(const esn_link *link, uint32_t size)
{
    const uint8_t *request = link->request;
    return !link->block_left && OVERHEAD <= size &&
           size <= link->storage->ctx->model->request_bytes &&
           esn_crc(0, request, size - CRC_BYTES) == esn_word(request + size - CRC_BYTES);
}

uint32_t esn_receive_packet(esn_link *link, uint8_t byte)
{
    if (byte && link->block_left) {
        store(link, byte);
        link->block_left--;
    } else if (byte) {
        if (link->code && link->code != LONGEST_BLOCK)
            store(link, 0);
        link->code = byte;
        link->block_left = (uint8_t)(byte - 1);
    } else if (link->code) {
        const uint32_t size = is_whole(link, link->received) ? link->received : 0;
        link->received = link->code = link->block_left = 0;
        if (size)
            return size;
        link->damaged++;
        esn_send_notice(link, DAMAGED, link->sequence);
    }
    return 0;
}
