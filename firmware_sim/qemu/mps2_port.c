/* The port to QEMU's mps2-an386: its first UART, and code memory standing in for NOR flash. */
#include <string.h>

#include "link/esn_link.h"
#include MODEL_HEADER /* building.py defines this, MODEL, MODEL_INIT, SLOT_BYTES and LINK_FLOATS */

typedef struct {
    uint32_t data, state, control, interrupts, baud_divider;
} uart;

#define UART ((volatile uart *)0x40004000)
#define NVIC_ENABLE (*(volatile uint32_t *)0xE000E100)
#define NVIC_CLEAR_PENDING (*(volatile uint32_t *)0xE000E280)

enum { TX = 1, RX = 2, RX_WAKES = 8 }; /* bits of the UART's registers */
enum { UART_RX_IRQ = 1 << 0, CLOCK_HZ = 25000000, BAUD = 115200 };

__attribute__((section(".slots"))) static uint8_t slots[2][SLOT_BYTES];

static int send(void *user, const uint8_t *bytes, size_t size)
{
    volatile uart *line = user;
    while (size--) {
        while (line->state & TX) {
        }
        line->data = *bytes++;
    }
    return 0;
}

static int erase(void *user, int slot)
{
    (void)user;
    memset(slots[slot], 0xFF, SLOT_BYTES);
    return 0;
}

static int program(void *user, int slot, uint32_t offset, const uint8_t *bytes, size_t size)
{
    (void)user;
    for (size_t at = 0; at < size; at++)
        slots[slot][offset + at] &= bytes[at];
    return 0;
}

static int read(void *user, int slot, uint32_t offset, void *out, size_t size)
{
    (void)user;
    memcpy(out, slots[slot] + offset, size);
    return 0;
}

static const esn_port port = {(void *)UART, send, erase, program, read};

/* Sleeps until a byte comes. The interrupt is masked, so it only wakes the processor. */
static uint8_t next_byte(void)
{
    while (!(UART->state & RX)) {
        __asm__ volatile("wfi");
        UART->interrupts = RX;
        NVIC_CLEAR_PENDING = UART_RX_IRQ;
    }
    return (uint8_t)UART->data;
}

int main(void)
{
    static MODEL ram;
    static esn_storage storage;
    static esn_link link;
    static float buffer[LINK_FLOATS];
    __asm__ volatile("cpsid i");
    UART->baud_divider = CLOCK_HZ / BAUD;
    UART->control = TX | RX | RX_WAKES;
    NVIC_ENABLE = UART_RX_IRQ;
    storage = (esn_storage){.ctx = MODEL_INIT(&ram), .port = &port};
    esn_link_init(&link, &storage, buffer);
    for (;;)
        esn_link_receive(&link, next_byte());
}
