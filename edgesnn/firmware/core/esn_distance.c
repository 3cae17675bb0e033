/* Embeddings of examples, and the distances between them. */
#include "esn_core.h"
#include "esn_dsp.h"

#define PROJECTION_BITS 10
#define MOST_PARTS 8
#define USUAL_DIMENSIONS 16 /* of a warped part, which get a faster loop of constant length */
#define LONGEST_MOVE 2      /* parts, in the time warp */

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

/* sum + |a - b|^2 */
ESN_INLINE int32_t add_squares(int32_t sum, const int8_t *a, const int8_t *b, int count)
{
    int d = 0;
#if ESN_HAS_DSP
#pragma GCC unroll 4
    for (; d + 4 <= count; d += 4) {
        const uint32_t x = esn_word(a + d), y = esn_word(b + d);
        const uint32_t even = esn_subtract_pairs(esn_even_bytes(x), esn_even_bytes(y));
        const uint32_t odd = esn_subtract_pairs(esn_odd_bytes(x), esn_odd_bytes(y));
        sum = esn_add_products(esn_add_products(sum, even, even), odd, odd);
    }
#endif
    for (; d < count; d++)
        sum += (a[d] - b[d]) * (a[d] - b[d]);
    return sum;
}

/* For embeddings of one part. It may stop once it has reached the limit. */
static int32_t plain_distance(const int8_t *a, const int8_t *b, int dimensions, int32_t limit)
{
    int32_t sum = 0;
    for (; dimensions >= 8 && sum < limit; dimensions -= 8, a += 8, b += 8)
        sum = add_squares(sum, a, b, 8);
    for (; dimensions && sum < limit; dimensions--)
        sum = add_squares(sum, a++, b++, 1);
    return sum;
}

/* Pairs one part of `a` with b's parts from `last` down to `first`. `totals` has the least sum of
 * a path that ends at each. Returns whether any had stayed below the limit. */
ESN_INLINE bool extend_paths(int32_t *totals, int first, int last, const int8_t *a, const int8_t *b,
                             int dimensions, int32_t limit)
{
    bool any = false;
    b += last * dimensions;
    for (int32_t *at = totals + last; at >= totals + first; at--, b -= dimensions) {
        *at = ESN_MIN(at[0], ESN_MIN(at[-1], at[-2]));
        if (*at < limit)
            *at = add_squares(*at, a, b, dimensions), any = true;
    }
    return any;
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
        const int last = ESN_MIN(1 + LONGEST_MOVE * i, parts - 1);
        if (dimensions == USUAL_DIMENSIONS
                ? !extend_paths(totals, first, last, a, b, USUAL_DIMENSIONS, limit)
                : !extend_paths(totals, first, last, a, b, dimensions, limit))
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
        const int32_t distance = parts == 1 ? plain_distance(embedding, others, dimensions, limit)
                                            : warp(embedding, others, parts, dimensions, limit);
        limit = ESN_MIN(limit, distance);
    }
    return limit;
}
