/* Keeps what was learned in two slots of flash, so that a failed save leaves the old state. */
#ifndef ESN_STORAGE_H
#define ESN_STORAGE_H

#include "../core/edgesnn.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ESN_FLASH_UNIT 32

/* The hardware that storage and the link use. Each function returns 0 if it succeeded.
 * Slots 0 and 1 each hold the model's SLOT_BYTES, in erase sectors of their own. */
typedef struct {
    void *user;
    int (*send)(void *user, const uint8_t *bytes, size_t size); /* only the link needs it */
    int (*erase)(void *user, int slot);
    /* The offset and the size are multiples of ESN_FLASH_UNIT. */
    int (*program)(void *user, int slot, uint32_t offset, const uint8_t *bytes, size_t size);
    int (*read)(void *user, int slot, uint32_t offset, void *out, size_t size);
} esn_port;

/* Set the first two members, and leave the others zero. */
typedef struct {
    esn_context *ctx;
    const esn_port *port;
    uint32_t generation; /* of the current record; 0 if there is none */
    int spare;           /* the other slot */
    int unreadable;      /* a bit for each slot that the last scan could not read */
    bool is_scanned;
} esn_storage;

/* Starts the stream again, from the newest record that can be read or else the pretrained model.
 * Returns ESN_FLASH_FAILED if a read failed, or else ESN_NO_RECORD if none was found. */
esn_status esn_load(esn_storage *storage);

/* Writes what has been learned to the spare slot, which then becomes the current one. */
esn_status esn_save(esn_storage *storage);

/* The steps of a save. esn_erase_spare comes first, and then either esn_save_to_spare, or for a
 * raw state from elsewhere esn_write_spare at each multiple of ESN_FLASH_UNIT and esn_commit. */
esn_status esn_erase_spare(esn_storage *storage);
esn_status esn_save_to_spare(esn_storage *storage);
esn_status esn_write_spare(esn_storage *storage, uint32_t offset, const uint8_t *bytes,
                           uint32_t size);
esn_status esn_commit(esn_storage *storage, uint32_t state_crc);

/* Bytes of the raw state, as it is in RAM. */
void esn_read_state(const esn_context *ctx, uint32_t offset, uint8_t *out, uint32_t size);
uint32_t esn_crc(uint32_t crc, const void *bytes, size_t size); /* zlib's; start from 0 */

#ifdef __cplusplus
}
#endif
#endif
