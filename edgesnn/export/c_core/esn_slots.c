/* Two slots of flash, so that a power cut during a save leaves the old state or the new.
 *
 * A save touches only the spare slot, and writes the header that makes it valid last.
 */
#include "esn_core.h"

#define RECORD_VERSION 1
#define ERASED 0xFF

typedef struct {
    char magic[8];
    uint32_t version, generation;
    uint8_t bundle[32];
    uint32_t size, state_crc, reserved, crc;
} header;

uint32_t esn_generation; /* of the current record; 0 if there is none */
static int spare;

static uint32_t unit_at(uint32_t offset, uint32_t size)
{
    return ESN_MIN(size - offset, ESN_FLASH_UNIT);
}

static void describe(header *out, uint32_t generation, uint32_t state_crc)
{
    *out = (header){.version = RECORD_VERSION, .generation = generation, .size = ESN_STATE_BYTES,
                    .state_crc = state_crc};
    memcpy(out->magic, "edgesnnF", sizeof out->magic);
    memcpy(out->bundle, esn_model.checksum, sizeof out->bundle);
    out->crc = esn_crc(0, out, offsetof(header, crc));
}

static bool state_is_good(int slot, uint32_t wanted_crc)
{
    uint8_t unit[ESN_FLASH_UNIT];
    uint32_t crc = 0;
    for (uint32_t at = 0; at < ESN_STATE_BYTES; at += ESN_FLASH_UNIT) {
        esn_port_read(slot, ESN_HEADER_BYTES + at, unit, sizeof unit);
        crc = esn_crc(crc, unit, unit_at(at, ESN_STATE_BYTES));
    }
    return crc == wanted_crc && esn_state_fits(slot);
}

/* 0 unless the slot holds a whole record of this bundle. */
static uint32_t generation_in(int slot)
{
    header found, wanted;
    esn_port_read(slot, 0, &found, sizeof found);
    describe(&wanted, found.generation, found.state_crc);
    const bool is_valid =
        !memcmp(&found, &wanted, sizeof found) && state_is_good(slot, found.state_crc);
    return is_valid ? found.generation : 0;
}

int esn_find_current(void)
{
    const uint32_t first = generation_in(0), second = generation_in(1);
    esn_generation = ESN_MAX(first, second);
    spare = first > second;
    return esn_generation ? !spare : -1;
}

void esn_erase_spare(void)
{
    esn_say_busy();
    esn_port_erase(spare);
    esn_say_busy();
}

/* `offset` is in the raw state, and a multiple of the unit. */
void esn_write_spare(uint32_t offset, const uint8_t *bytes, uint32_t size)
{
    uint8_t unit[ESN_FLASH_UNIT];
    for (uint32_t at = 0; at < size; at += ESN_FLASH_UNIT) {
        memset(unit, ERASED, sizeof unit);
        memcpy(unit, bytes + at, unit_at(at, size));
        esn_port_program(spare, ESN_HEADER_BYTES + offset + at, unit);
    }
}

bool esn_spare_is_good(uint32_t crc)
{
    return state_is_good(spare, crc);
}

static void write_header(uint32_t generation, uint32_t crc)
{
    header seal;
    describe(&seal, generation, crc);
    for (uint32_t at = 0; at < sizeof seal; at += ESN_FLASH_UNIT)
        esn_port_program(spare, at, (const uint8_t *)&seal + at);
}

bool esn_seal_spare(uint32_t crc)
{
    write_header(esn_generation + 1, crc);
    if (generation_in(spare) != esn_generation + 1)
        return false;
    esn_generation++;
    spare = !spare;
    return true;
}

bool esn_save(void)
{
    uint8_t unit[ESN_FLASH_UNIT];
    uint32_t crc = 0;
    esn_erase_spare();
    for (uint32_t at = 0; at < ESN_STATE_BYTES; at += ESN_FLASH_UNIT) {
        const uint32_t size = unit_at(at, ESN_STATE_BYTES);
        esn_state_read(at, unit, size);
        esn_write_spare(at, unit, size);
        crc = esn_crc(crc, unit, size);
    }
    return esn_spare_is_good(crc) && esn_seal_spare(crc);
}
