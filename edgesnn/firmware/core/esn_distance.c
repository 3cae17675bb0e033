/* Embeddings of examples, and the distances between them. */
#include "esn_core.h"
#include "esn_dsp.h"

#define PROJECTION_BITS 10
#define MOST_PARTS 8
#define LONGEST_MOVE 2 /* parts, in the time warp */

static int32_t project(const int8_t *values, const int16_t *axis, int count)
{
    const int8_t *end = values + count;
    int32_t sum = 0;
#if ESN_HAS_DSP
#pragma GCC unroll 2
    for (int words = count / 4; words; words--, values += 4, axis += 4) {
        const uint32_t bytes = esn_word(values), low = esn_word(axis), high = esn_word(axis + 2);
        sum = esn_add_products(sum, esn_even_bytes(bytes), esn_low_halves(low, high));
        sum = esn_add_products(sum, esn_odd_bytes(bytes), esn_high_halves(low, high));
    }
#endif
    while (values != end)
        sum += *values++ * *axis++;
    return sum;
}

void esn_embed(const esn_matching *matching, const int8_t *example, int8_t *embedding)
{
    const int inputs = matching->inputs;
    for (int part = 0; part < matching->parts; part++, example += inputs)
        for (int d = 0; d < matching->dimensions; d++) {
            const int32_t sum = project(example, matching->axes + d * inputs, inputs);
            *embedding++ = (int8_t)esn_clip(esn_rounded(sum, PROJECTION_BITS), ESN_INT8_LIMIT);
        }
}

/* sum + |a - b|^2. It may stop once that has reached the limit. */
ESN_INLINE int32_t add_squares(int32_t sum, const int8_t *a, const int8_t *b, int count,
                               int32_t limit)
{
    const int8_t *end = a + count;
#if ESN_HAS_DSP
    for (int pairs = count / 8; pairs; pairs--) {
#pragma GCC unroll 2
        for (int word = 0; word < 2; word++, a += 4, b += 4) {
            const uint32_t x = esn_word(a), y = esn_word(b);
            const uint32_t even = esn_subtract_pairs(esn_even_bytes(x), esn_even_bytes(y));
            const uint32_t odd = esn_subtract_pairs(esn_odd_bytes(x), esn_odd_bytes(y));
            sum = esn_add_products(esn_add_products(sum, even, even), odd, odd);
        }
        if (sum >= limit)
            return sum;
    }
#endif
    for (; a != end && sum < limit; a++, b++)
        sum += (*a - *b) * (*a - *b);
    return sum;
}

/* Dynamic time warping: each part of `a` is paired with the part of `b` that gives the least sum.
 * From one part to the next, `b` stays or moves on by one or two, and may skip its first and last.
 * A path is given up at the limit, and the pairs that no path has reached start there. */
ESN_NOINLINE int32_t warp(const int8_t *a, const int8_t *b, int parts, int dimensions,
                          int32_t limit)
{
    int32_t padded[LONGEST_MOVE + MOST_PARTS], *totals = padded + LONGEST_MOVE; /* by b's part */
    for (int j = -LONGEST_MOVE; j < parts; j++)
        totals[j] = limit;
    totals[-1] = 0; /* from where the first move leads to b's first or second part */
    for (int i = 0; i < parts; i++, a += dimensions) {
        /* From below `first`, the moves that are left do not reach b's last two parts. */
        const int first = ESN_MAX(0, parts - 2 - LONGEST_MOVE * (parts - 1 - i));
        int32_t least = limit;
        for (int j = ESN_MIN(1 + LONGEST_MOVE * i, parts - 1); j >= first; j--) {
            int32_t total = ESN_MIN(totals[j], ESN_MIN(totals[j - 1], totals[j - 2]));
            if (total < limit)
                total = add_squares(total, a, b + j * dimensions, dimensions, limit);
            totals[j] = total;
            least = ESN_MIN(least, total);
        }
        if (least == limit)
            return limit;
        totals[-1] = limit;
    }
    return ESN_MIN(totals[parts - 1], totals[parts - 2]);
}

int32_t esn_least_distance(const esn_matching *matching, const int8_t *embedding,
                           const int8_t *others, int count, int32_t limit)
{
    const int parts = matching->parts, dimensions = matching->dimensions;
    for (; count; count--, others += parts * dimensions) {
        const int32_t distance = parts == 1 ? add_squares(0, embedding, others, dimensions, limit)
                                            : warp(embedding, others, parts, dimensions, limit);
        limit = ESN_MIN(limit, distance);
    }
    return limit;
}
