/* A port to the host, for sanitizers and faults: firmware FLASH_FILE [CUT_AT [FUNCTION FAIL_AT]]
 *
 * The line is stdin and stdout. The power fails during erase or program number CUT_AT, from 1,
 * which then changes only some of its bits. FUNCTION is one of the port's, or "read 0" or "read 1"
 * for one slot. Its call number FAIL_AT fails; if that is negative, so do all later calls.
 */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "link/esn_link.h"
#include MODEL_HEADER /* building.py defines this, MODEL, MODEL_INIT, SLOT_BYTES and LINK_FLOATS */

#define ERASED 0xFF
#define EXIT_POWER_CUT 3

typedef struct {
    uint8_t slots[2][SLOT_BYTES];
    const char *flash_file, *failing;
    int changes, cut_at, calls, fail_at;
} board;

static void power_off(board *own, int status)
{
    FILE *file = fopen(own->flash_file, "wb");
    const bool kept = file && fwrite(own->slots, sizeof own->slots, 1, file) && !fclose(file);
    exit(kept ? status : EXIT_FAILURE);
}

static bool fails(board *own, const char *function)
{
    if (strcmp(function, own->failing))
        return false;
    own->calls++;
    return own->fail_at < 0 ? own->calls >= -own->fail_at : own->calls == own->fail_at;
}

/* `wanted` is NULL for an erase. */
static void change(board *own, uint8_t *cells, const uint8_t *wanted, size_t size)
{
    const bool is_cut = ++own->changes == own->cut_at;
    const size_t done = is_cut ? (size_t)rand() % (size + 1) : size;
    for (size_t at = 0; at < size; at++) {
        const int changing = at < done ? 0xFF : rand(), byte = wanted ? wanted[at] : ERASED;
        cells[at] = (uint8_t)((byte & changing) | (cells[at] & ~changing));
    }
    if (is_cut)
        power_off(own, EXIT_POWER_CUT);
}

static int send(void *user, const uint8_t *bytes, size_t size)
{
    return fails(user, "send") || !fwrite(bytes, size, 1, stdout) || (!*bytes && fflush(stdout));
}

static int erase(void *user, int slot)
{
    board *own = user;
    if (fails(own, "erase"))
        return 1;
    change(own, own->slots[slot], NULL, SLOT_BYTES);
    return 0;
}

/* A call that fails has written its bytes all the same, which is the harder case. */
static int program(void *user, int slot, uint32_t offset, const uint8_t *bytes, size_t size)
{
    board *own = user;
    assert((offset | size) % ESN_FLASH_UNIT == 0 && offset + size <= SLOT_BYTES);
    for (size_t at = 0; at < size; at++)
        assert(own->slots[slot][offset + at] == ERASED);
    change(own, own->slots[slot] + offset, bytes, size);
    return fails(own, "program");
}

static int read(void *user, int slot, uint32_t offset, void *out, size_t size)
{
    board *own = user;
    assert(offset + size <= SLOT_BYTES);
    if (!fails(own, "read") && !fails(own, slot ? "read 1" : "read 0")) {
        memcpy(out, own->slots[slot] + offset, size);
        return 0;
    }
    memset(out, ERASED, size);
    return 1;
}

int main(int count, char **arguments)
{
    static board own;
    static MODEL ram;
    static float buffer[LINK_FLOATS];
    if (count < 2)
        return EXIT_FAILURE;
    own.flash_file = arguments[1];
    own.cut_at = count > 2 ? atoi(arguments[2]) : 0;
    own.failing = count > 4 ? arguments[3] : "";
    own.fail_at = count > 4 ? atoi(arguments[4]) : 0;
    srand((unsigned)own.cut_at);

    FILE *file = fopen(own.flash_file, "rb");
    if (!file)
        memset(own.slots, ERASED, sizeof own.slots);
    else if (!fread(own.slots, sizeof own.slots, 1, file) || fclose(file))
        return EXIT_FAILURE;

    const esn_port port = {&own, send, erase, program, read};
    esn_storage storage = {.ctx = MODEL_INIT(&ram), .port = &port};
    esn_link link;
    esn_link_init(&link, &storage, buffer);
    for (int byte; (byte = getchar()) != EOF;)
        if (esn_link_receive(&link, (uint8_t)byte) == ESN_SEND_FAILED)
            fputs("A send failed.\n", stderr);
    power_off(&own, EXIT_SUCCESS);
}
