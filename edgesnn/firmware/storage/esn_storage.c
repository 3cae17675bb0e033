/* A save touches only the spare slot, and writes the header that makes it valid last. */
#include "esn_storage.h"

#include "../core/esn_core.h"

#define RECORD_VERSION 1
#define ERASED 0xFF

typedef struct {
    char magic[8];
    uint32_t version, generation;
    uint8_t bundle[32];
    uint32_t size, state_crc, reserved, crc;
} header;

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

void esn_read_state(const esn_context *ctx, uint32_t offset, uint8_t *out, uint32_t size)
{
    for (const esn_region *region = ctx->model->saved; size; region++) {
        const uint32_t skipped = ESN_MIN(offset, region->size);
        const uint32_t taken = ESN_MIN(size, region->size - skipped);
        memcpy(out, ctx->arena + region->offset + skipped, taken);
        offset -= skipped, out += taken, size -= taken;
    }
}

static bool read_slot(esn_storage *storage, int slot, uint32_t offset, void *out, size_t size)
{
    return !storage->port->read(storage->port->user, slot, offset, out, size);
}

static void fill_header(const esn_model *model, uint32_t generation, uint32_t crc, header *out)
{
    *out = (header){.version = RECORD_VERSION, .generation = generation,
                    .size = model->state_bytes, .state_crc = crc};
    memcpy(out->magic, "edgesnnF", sizeof out->magic);
    memcpy(out->bundle, model->checksum, sizeof out->bundle);
    out->crc = esn_crc(0, out, offsetof(header, crc));
}

/* Checks the CRC of a slot's state, and that its counts and indices are in range. */
static esn_status check_state(esn_storage *storage, int slot, uint32_t wanted_crc)
{
    const esn_model *model = storage->ctx->model;
    uint8_t unit[ESN_FLASH_UNIT];
    uint32_t crc = 0, number;
    for (uint32_t at = 0; at < model->state_bytes; at += sizeof unit) {
        if (!read_slot(storage, slot, sizeof(header) + at, unit, sizeof unit))
            return ESN_FLASH_FAILED;
        crc = esn_crc(crc, unit, ESN_MIN(model->state_bytes - at, sizeof unit));
    }
    bool fits = crc == wanted_crc;
    for (const esn_limit *limit = model->limits; limit->count; limit++)
        for (uint32_t index = 0; index < limit->count; index++) {
            const uint32_t at = limit->offset + index * sizeof number;
            if (!read_slot(storage, slot, sizeof(header) + at, &number, sizeof number))
                return ESN_FLASH_FAILED;
            fits &= number <= limit->highest;
        }
    esn_counters found;
    if (!read_slot(storage, slot, sizeof(header), &found, sizeof found))
        return ESN_FLASH_FAILED;
    fits &= 0 <= found.pending_replays && found.pending_replays <= model->rehearsal.replays;
    fits &= !((uint64_t)found.replayed >> 62) && !((uint64_t)found.random >> 32);
    fits &= (uint32_t)model->outputs <= found.classes && found.classes <= (uint32_t)model->capacity;
    return fits ? ESN_OK : ESN_UNFIT_STATE;
}

/* 0 unless the slot holds a whole record of this bundle, and negative if a read failed. */
static int64_t generation_in(esn_storage *storage, int slot)
{
    header found, wanted;
    if (!read_slot(storage, slot, 0, &found, sizeof found))
        return -1;
    fill_header(storage->ctx->model, found.generation, found.state_crc, &wanted);
    if (memcmp(&found, &wanted, sizeof found))
        return 0;
    const esn_status status = check_state(storage, slot, found.state_crc);
    return status == ESN_FLASH_FAILED ? -1 : status ? 0 : (int64_t)found.generation;
}

/* Finds the current record. On flash with error correction, a power cut can make a slot unreadable
 * until it is erased. So a slot that fails in two scans in a row counts as empty. */
static bool scan(esn_storage *storage)
{
    const int64_t first = generation_in(storage, 0), second = generation_in(storage, 1);
    const int unreadable = (first < 0) + 2 * (second < 0);
    storage->is_scanned = !unreadable || (unreadable == storage->unreadable && unreadable != 3);
    storage->unreadable = unreadable;
    storage->generation = (uint32_t)ESN_MAX(ESN_MAX(first, second), 0);
    storage->spare = first > second;
    return storage->is_scanned;
}

esn_status esn_load(esn_storage *storage)
{
    esn_context *ctx = storage->ctx;
    const esn_region *region = ctx->model->saved;
    const bool is_sure = scan(storage);
    esn_reset(ctx);
    for (uint32_t at = 0; storage->generation && at < ctx->model->state_bytes; at += region++->size)
        if (!read_slot(storage, !storage->spare, sizeof(header) + at, ctx->arena + region->offset,
                       region->size)) {
            esn_reset(ctx);
            return ESN_FLASH_FAILED;
        }
    return !is_sure ? ESN_FLASH_FAILED : storage->generation ? ESN_OK : ESN_NO_RECORD;
}

esn_status esn_erase_spare(esn_storage *storage)
{
    if (!storage->is_scanned && !scan(storage))
        return ESN_FLASH_FAILED;
    return storage->port->erase(storage->port->user, storage->spare) ? ESN_FLASH_FAILED : ESN_OK;
}

/* Pads the last unit. `offset` is in the slot. */
static esn_status program(esn_storage *storage, uint32_t offset, const void *bytes, uint32_t size)
{
    const esn_port *port = storage->port;
    uint8_t unit[ESN_FLASH_UNIT];
    for (uint32_t at = 0; at < size; at += sizeof unit) {
        memset(unit, ERASED, sizeof unit);
        memcpy(unit, (const uint8_t *)bytes + at, ESN_MIN(size - at, sizeof unit));
        if (port->program(port->user, storage->spare, offset + at, unit, sizeof unit))
            return ESN_FLASH_FAILED;
    }
    return ESN_OK;
}

esn_status esn_write_spare(esn_storage *storage, uint32_t offset, const uint8_t *bytes,
                           uint32_t size)
{
    return program(storage, sizeof(header) + offset, bytes, size);
}

esn_status esn_commit(esn_storage *storage, uint32_t state_crc)
{
    const uint32_t generation = storage->generation + 1;
    const esn_status status = check_state(storage, storage->spare, state_crc);
    if (status)
        return status;
    header new_header;
    fill_header(storage->ctx->model, generation, state_crc, &new_header);
    if (program(storage, 0, &new_header, sizeof new_header) ||
        generation_in(storage, storage->spare) != generation) {
        /* The header may be whole all the same, and must not count after a restart. */
        storage->port->erase(storage->port->user, storage->spare);
        return ESN_FLASH_FAILED;
    }
    storage->generation = generation;
    storage->spare = !storage->spare;
    return ESN_OK;
}

esn_status esn_save_to_spare(esn_storage *storage)
{
    const uint32_t state_bytes = storage->ctx->model->state_bytes;
    uint8_t unit[ESN_FLASH_UNIT];
    uint32_t crc = 0;
    for (uint32_t at = 0; at < state_bytes; at += sizeof unit) {
        const uint32_t size = ESN_MIN(state_bytes - at, sizeof unit);
        esn_read_state(storage->ctx, at, unit, size);
        if (esn_write_spare(storage, at, unit, size))
            return ESN_FLASH_FAILED;
        crc = esn_crc(crc, unit, size);
    }
    return esn_commit(storage, crc) ? ESN_FLASH_FAILED : ESN_OK;
}

esn_status esn_save(esn_storage *storage)
{
    return esn_erase_spare(storage) ? ESN_FLASH_FAILED : esn_save_to_spare(storage);
}
