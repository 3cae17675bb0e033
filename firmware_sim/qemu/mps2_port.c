/* The port to QEMU's mps2-an386: its first UART, and code memory standing in for NOR flash. */
#include <string.h>

#include "edgesnn.h"

typedef struct {
    uint32_t data, state, control, interrupts, baud_divider;
} uart;

#define UART ((volatile uart *)0x40004000)
#define NVIC_ENABLE (*(volatile uint32_t *)0xE000E100)
#define NVIC_CLEAR_PENDING (*(volatile uint32_t *)0xE000E280)

enum { TX = 1, RX = 2, RX_WAKES = 8 }; /* bits of the UART's registers */
enum { UART_RX_IRQ = 1 << 0, CLOCK_HZ = 25000000, BAUD = 115200 };

__attribute__((section(".slots"))) static uint8_t slots[2][ESN_SLOT_BYTES];

void esn_port_send(uint8_t byte)
{
    while (UART->state & TX) {
    }
    UART->data = byte;
}

void esn_port_erase(int slot)
{
    memset(slots[slot], 0xFF, ESN_SLOT_BYTES);
}

void esn_port_program(int slot, uint32_t offset, const uint8_t unit[ESN_FLASH_UNIT])
{
    for (int at = 0; at < ESN_FLASH_UNIT; at++)
        slots[slot][offset + at] &= unit[at];
}

void esn_port_read(int slot, uint32_t offset, void *out, size_t size)
{
    memcpy(out, slots[slot] + offset, size);
}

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
    __asm__ volatile("cpsid i");
    UART->baud_divider = CLOCK_HZ / BAUD;
    UART->control = TX | RX | RX_WAKES;
    NVIC_ENABLE = UART_RX_IRQ;
    esn_boot();
    for (;;)
        esn_receive(next_byte());
}
