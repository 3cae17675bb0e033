/* Products of a vector and an int8 matrix, where inference spends most of its time. */
#include "esn_core.h"
#include "esn_dsp.h"

int esn_find_spikes(const int8_t *spikes, int count, uint16_t *events)
{
    uint16_t *next = events;
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        if (spikes[i])
            *next++ = (uint16_t)i;
    return (int)(next - events);
}

#if ESN_HAS_DSP
#define MOST_PAIRED_ROWS 256 /* whose sum fits 16 bits */

static inline void unpair(uint32_t even, uint32_t odd, int32_t *sums)
{
    sums[0] = (int16_t)even;
    sums[1] = (int16_t)odd;
    sums[2] = (int32_t)even >> 16;
    sums[3] = (int32_t)odd >> 16;
}

/* Sums 4 * `words` columns in registers, two to each. */
ESN_INLINE void sum_columns(int words, const int8_t *matrix, int width, const uint16_t *rows,
                            int count, int32_t *sums)
{
    uint32_t even[4] = {0}, odd[4] = {0};
    for (const uint16_t *end = rows + count; rows != end; rows++) {
        const int8_t *row = esn_row(matrix, *rows, width);
#pragma GCC unroll 4
        for (int k = 0; k < words; k++) {
            even[k] = esn_add_even_bytes(even[k], esn_word(row + 4 * k));
            odd[k] = esn_add_odd_bytes(odd[k], esn_word(row + 4 * k));
        }
    }
#pragma GCC unroll 4
    for (int k = 0; k < words; k++)
        unpair(even[k], odd[k], sums + 4 * k);
}

ESN_NOINLINE void sum_sixteen_columns(const int8_t *matrix, int width, const uint16_t *rows,
                                      int count, int32_t *sums)
{
    sum_columns(4, matrix, width, rows, count, sums);
}

/* Takes two rows at a time, and interleaves them so that each column is a pair. */
ESN_NOINLINE void multiply_four_columns(const int8_t *matrix, int width, const int16_t *factors,
                                        int count, int32_t *sums)
{
    int32_t a = 0, b = 0, c = 0, d = 0;
#pragma GCC unroll 4
    for (unsigned pairs = (unsigned)count / 2; pairs; pairs--, factors += 2, matrix += 2 * width) {
        const uint32_t upper = esn_word(matrix), lower = esn_word(matrix + width);
        const uint32_t left = esn_low_halves(upper, lower), right = esn_high_halves(upper, lower);
        const uint32_t pair = esn_word(factors);
        a = esn_add_products(a, pair, esn_even_bytes(left));
        b = esn_add_products(b, pair, esn_odd_bytes(left));
        c = esn_add_products(c, pair, esn_even_bytes(right));
        d = esn_add_products(d, pair, esn_odd_bytes(right));
    }
    sums[0] = a, sums[1] = b, sums[2] = c, sums[3] = d;
    if (count % 2)
        for (int j = 0; j < 4; j++)
            sums[j] += *factors * matrix[j];
}
#endif

void esn_sum_rows(const int8_t *matrix, int width, const uint16_t *rows, int count, int32_t *sums)
{
    int j = 0;
#if ESN_HAS_DSP
    if (count <= MOST_PAIRED_ROWS) {
        for (; j + 16 <= width; j += 16)
            sum_sixteen_columns(matrix + j, width, rows, count, sums + j);
        for (; j + 12 <= width; j += 12)
            sum_columns(3, matrix + j, width, rows, count, sums + j);
        for (; j + 8 <= width; j += 8)
            sum_columns(2, matrix + j, width, rows, count, sums + j);
        for (; j + 4 <= width; j += 4)
            sum_columns(1, matrix + j, width, rows, count, sums + j);
    }
#endif
    for (; j < width; j++) {
        int32_t sum = 0;
        for (int k = 0; k < count; k++)
            sum += matrix[rows[k] * width + j];
        sums[j] = sum;
    }
}

void esn_multiply(const int8_t *matrix, int width, const int16_t *factors, int count, int32_t *sums)
{
    int j = 0;
#if ESN_HAS_DSP
    for (; j + 4 <= width; j += 4)
        multiply_four_columns(matrix + j, width, factors, count, sums + j);
#endif
    for (; j < width; j++) {
        int32_t sum = 0;
        for (int i = 0; i < count; i++)
            sum += factors[i] * matrix[i * width + j];
        sums[j] = sum;
    }
}
