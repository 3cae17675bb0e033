/* A port to the host, for sanitizers and power cuts: firmware FLASH_FILE [CUT_AT]
 *
 * The line is stdin and stdout. The power fails during flash operation number CUT_AT, from 1, which
 * then changes only some of its bits.
 */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "edgesnn.h"

#define ERASED 0xFF
#define EXIT_POWER_CUT 3

static uint8_t slots[2][ESN_SLOT_BYTES];
static const char *flash_file;
static int operations, cut_at;

static void power_off(int status)
{
    FILE *file = fopen(flash_file, "wb");
    const bool kept = file && fwrite(slots, sizeof slots, 1, file) && !fclose(file);
    exit(kept ? status : EXIT_FAILURE);
}

/* `wanted` is NULL for an erase. */
static void change(uint8_t *cells, const uint8_t *wanted, size_t size)
{
    const bool is_cut = ++operations == cut_at;
    const size_t done = is_cut ? (size_t)rand() % (size + 1) : size;
    for (size_t at = 0; at < size; at++) {
        const int changing = at < done ? 0xFF : rand(), byte = wanted ? wanted[at] : ERASED;
        cells[at] = (uint8_t)((byte & changing) | (cells[at] & ~changing));
    }
    if (is_cut)
        power_off(EXIT_POWER_CUT);
}

void esn_port_send(uint8_t byte)
{
    putchar(byte);
    if (!byte)
        fflush(stdout);
}

void esn_port_erase(int slot)
{
    change(slots[slot], NULL, ESN_SLOT_BYTES);
}

void esn_port_program(int slot, uint32_t offset, const uint8_t unit[ESN_FLASH_UNIT])
{
    assert(offset % ESN_FLASH_UNIT == 0 && offset + ESN_FLASH_UNIT <= ESN_SLOT_BYTES);
    for (int at = 0; at < ESN_FLASH_UNIT; at++)
        assert(slots[slot][offset + at] == ERASED);
    change(slots[slot] + offset, unit, ESN_FLASH_UNIT);
}

void esn_port_read(int slot, uint32_t offset, void *out, size_t size)
{
    assert(offset + size <= ESN_SLOT_BYTES);
    memcpy(out, slots[slot] + offset, size);
}

int main(int count, char **arguments)
{
    if (count < 2)
        return EXIT_FAILURE;
    flash_file = arguments[1];
    cut_at = count > 2 ? atoi(arguments[2]) : 0;
    srand((unsigned)cut_at);

    FILE *file = fopen(flash_file, "rb");
    if (!file)
        memset(slots, ERASED, sizeof slots);
    else if (!fread(slots, sizeof slots, 1, file) || fclose(file))
        return EXIT_FAILURE;

    esn_boot();
    for (int byte; (byte = getchar()) != EOF;)
        esn_receive((uint8_t)byte);
    power_off(EXIT_SUCCESS);
}
