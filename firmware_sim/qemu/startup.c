/* The vector table and reset handler of a Cortex-M. */
#include <stdint.h>
#include <string.h>

#define CPACR (*(volatile uint32_t *)0xE000ED88)
#define FPU_ACCESS (0xFu << 20)

extern char data_start[], data_end[], data_image[], bss_start[], bss_end[], stack_top[];
int main(void);

void reset(void)
{
#ifdef __ARM_FP
    CPACR |= FPU_ACCESS;
    __asm__ volatile("dsb\n isb");
#endif
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    main();
}

/* For the maths library. Newlib's own errno would bring 1 KiB of RAM with it. */
int *__errno(void)
{
    static int number;
    return &number;
}

static void halt(void)
{
    for (;;)
        __asm__ volatile("wfi");
}

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {stack_top, reset, halt, halt};
