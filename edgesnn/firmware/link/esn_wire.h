/* The wire protocol's numbers, and what the link's files offer one another. */
#ifndef ESN_WIRE_H
#define ESN_WIRE_H

#include "../core/esn_core.h"
#include "esn_link.h"

enum { VERSION = 1, HEAD_BYTES = 4, CRC_BYTES = 4, OVERHEAD = HEAD_BYTES + CRC_BYTES };
enum {
    HELLO = 1, OPEN, SAMPLES, FRAMES, END_RECORDING, LABEL_PAST, ADD_CLASS, CONSOLIDATE, SAVE,
    STATISTICS, PULL, PUSH, COMMIT,
    FIRST_NON_REQUEST = 0x40, REPLY = 0x80, BUSY = 0xFC, DAMAGED, LOST, REFUSED
};

/* esn_packets.c. `size` leaves out the CRC, for which the message has room. */
void esn_send_message(esn_link *link, uint8_t *message, uint32_t size);
void esn_send_notice(esn_link *link, int kind, uint16_t sequence);
uint32_t esn_receive_packet(esn_link *link, uint8_t byte); /* its size once it is whole, or 0 */

/* esn_requests.c */
esn_status esn_restart(esn_link *link);
int esn_handle_request(esn_link *link, int kind, const uint8_t *payload, uint32_t size);

/* Where the reply's next `size` bytes go. The caller has checked that they fit. */
static inline uint8_t *esn_extend_reply(esn_link *link, size_t size)
{
    link->reply_size += (uint32_t)size;
    return link->reply + link->reply_size - size;
}

#endif
