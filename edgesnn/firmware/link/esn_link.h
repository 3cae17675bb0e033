/* Lets a host feed and teach the model over a serial line. It needs storage. */
#ifndef ESN_LINK_H
#define ESN_LINK_H

#include "../storage/esn_storage.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    esn_storage *storage;
    float *sample, *targets;
    uint8_t *request, *reply;
    uint32_t received;     /* bytes of the request; stops one beyond the buffer's size */
    uint32_t reply_size;   /* without its CRC; 0 until a host has sent HELLO */
    uint32_t samples_left; /* of the request under way */
    uint32_t pushed;       /* bytes so far; 0 unless a push is under way */
    uint32_t damaged, repeated;
    uint16_t sequence;        /* of the last request */
    uint8_t code, block_left; /* of the COBS block under way; the code is 0 between packets */
    bool is_working, send_failed;
} esn_link;

/* `buffer` has the model's LINK_FLOATS. Loads the saved state, and returns as esn_load does. */
esn_status esn_link_init(esn_link *link, esn_storage *storage, float *buffer);

/* Takes a byte from the line. The last byte of a request does the work, and sends the reply.
 * After ESN_SEND_FAILED, the link goes on: the host repeats the request, and gets the reply. */
esn_status esn_link_receive(esn_link *link, uint8_t byte);

#ifdef __cplusplus
}
#endif
#endif
