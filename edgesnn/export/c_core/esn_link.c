/* The line: packets in COBS with a CRC, and which requests are new or only repeated. */
#include "esn_core.h"

#define VERSION 1
#define HEAD_BYTES 4
#define CRC_BYTES 4
#define LONGEST_BLOCK 255 /* a COBS code that stands for no zero */

enum { HELLO = 0x01, FIRST_NON_REQUEST = 0x40, REPLY = 0x80 };
enum { BUSY = 0xFC, DAMAGED, LOST, REFUSED };

uint32_t esn_damaged, esn_repeated;

static uint8_t request[ESN_REQUEST_BYTES], reply[ESN_REPLY_BYTES];
static uint32_t received;   /* stops one beyond the buffer's size */
static uint32_t reply_size; /* without its CRC; 0 until a host has said HELLO */
static uint16_t last;       /* sequence number */
static uint8_t code, block_left; /* of the COBS block under way; the code is 0 between packets */
static bool working;

uint32_t esn_crc(uint32_t crc, const void *bytes, size_t size)
{
    crc = ~crc;
    for (const uint8_t *byte = bytes; size--; byte++) {
        crc ^= *byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1) * UINT32_C(0xEDB88320);
    }
    return ~crc;
}

/* Fills in the message's head and CRC. `size` leaves out the CRC. */
static void seal(uint8_t *message, uint32_t size, int kind, uint16_t sequence)
{
    message[0] = VERSION;
    message[1] = (uint8_t)kind;
    memcpy(message + 2, &sequence, sizeof sequence);
    const uint32_t crc = esn_crc(0, message, size);
    memcpy(message + size, &crc, CRC_BYTES);
}

static void send_packet(const uint8_t *message, uint32_t size)
{
    esn_port_send(0);
    for (uint32_t at = 0; at <= size;) {
        uint32_t length = 0;
        while (length < LONGEST_BLOCK - 1 && at + length < size && message[at + length])
            length++;
        esn_port_send((uint8_t)(length + 1));
        for (uint32_t sent = 0; sent < length; sent++)
            esn_port_send(message[at++]);
        at += length < LONGEST_BLOCK - 1; /* over the zero that the code stands for */
    }
    esn_port_send(0);
}

static void notify(int kind, uint16_t sequence)
{
    uint8_t notice[ESN_OVERHEAD];
    seal(notice, HEAD_BYTES, kind, sequence);
    send_packet(notice, sizeof notice);
}

void esn_say_busy(void)
{
    if (working)
        notify(BUSY, last);
}

/* Where the reply's next `size` bytes go. The caller has checked that they fit. */
uint8_t *esn_reply_extend(size_t size)
{
    reply_size += (uint32_t)size;
    return reply + reply_size - size;
}

static void work(int kind, uint32_t size)
{
    reply_size = HEAD_BYTES;
    working = true;
    const int refusal = esn_work(kind, request + HEAD_BYTES, size - ESN_OVERHEAD);
    working = false;
    if (refusal)
        *esn_reply_extend(1) = (uint8_t)refusal;
    seal(reply, reply_size, refusal ? REFUSED : kind + REPLY, last);
}

static void answer(uint32_t size)
{
    const int kind = request[1];
    const uint16_t sequence = (uint16_t)(request[2] | request[3] << 8);
    const bool greeted = reply_size > 0, understood = request[0] == VERSION;
    if (kind >= FIRST_NON_REQUEST) /* an echo */
        return;
    if (understood && (kind == HELLO || (greeted && sequence == (uint16_t)(last + 1)))) {
        last = sequence;
        work(kind, size);
    } else if (understood && greeted && sequence == last) {
        esn_repeated++;
    } else {
        notify(LOST, sequence);
        return;
    }
    send_packet(reply, reply_size + CRC_BYTES);
}

static bool is_whole(uint32_t size)
{
    return !block_left && ESN_OVERHEAD <= size && size <= sizeof request &&
           esn_crc(0, request, size - CRC_BYTES) == esn_word(request + size - CRC_BYTES);
}

static void store(uint8_t byte)
{
    if (received < sizeof request)
        request[received] = byte;
    received += received <= sizeof request;
}

void esn_receive(uint8_t byte)
{
    if (byte && block_left) {
        store(byte);
        block_left--;
    } else if (byte) {
        if (code && code != LONGEST_BLOCK)
            store(0);
        code = byte;
        block_left = (uint8_t)(byte - 1);
    } else if (code) {
        if (is_whole(received)) {
            answer(received);
        } else {
            esn_damaged++;
            notify(DAMAGED, last);
        }
        received = code = block_left = 0;
    }
}
