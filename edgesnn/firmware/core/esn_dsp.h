/* Arm's instructions on pairs of 16-bit numbers, which the Cortex-M4, M7 and M33 have.
 * Wherever they are used, a plain loop gives the same bits on other processors.
 * They are volatile only to stop GCC from reordering them, which runs it out of registers. */
#ifndef ESN_DSP_H
#define ESN_DSP_H

#include <stdint.h>

#if defined(__ARM_FEATURE_SIMD32) && defined(__GNUC__)
#define ESN_HAS_DSP 1

#define ESN_INSTRUCTION(name, text)                                \
    static inline uint32_t name(uint32_t a, uint32_t b)            \
    {                                                              \
        uint32_t result;                                           \
        __asm__ volatile(text : "=r"(result) : "r"(a), "r"(b));    \
        return result;                                             \
    }

ESN_INSTRUCTION(esn_add_even_bytes, "sxtab16 %0, %1, %2")        /* a's pair + b's bytes 0, 2 */
ESN_INSTRUCTION(esn_add_odd_bytes, "sxtab16 %0, %1, %2, ror #8") /* a's pair + b's bytes 1, 3 */
ESN_INSTRUCTION(esn_subtract_pairs, "ssub16 %0, %1, %2")
ESN_INSTRUCTION(esn_low_halves, "pkhbt %0, %1, %2, lsl #16")     /* of a, then of b */
ESN_INSTRUCTION(esn_high_halves, "pkhtb %0, %2, %1, asr #16")

static inline uint32_t esn_even_bytes(uint32_t bytes)
{
    __asm__ volatile("sxtb16 %0, %1" : "=r"(bytes) : "r"(bytes));
    return bytes;
}

static inline uint32_t esn_odd_bytes(uint32_t bytes)
{
    __asm__ volatile("sxtb16 %0, %1, ror #8" : "=r"(bytes) : "r"(bytes));
    return bytes;
}

static inline const int8_t *esn_row(const int8_t *matrix, int row, int width)
{
    __asm__("mla %0, %1, %2, %3" : "=r"(matrix) : "r"(row), "r"(width), "r"(matrix));
    return matrix;
}

static inline int32_t esn_add_products(int32_t sum, uint32_t pair, uint32_t other)
{
    __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(pair), "r"(other));
    return sum;
}

#else
#define ESN_HAS_DSP 0
#endif
#endif
