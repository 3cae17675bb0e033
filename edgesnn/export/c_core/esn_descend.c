/* Applies a block's update to int8 weights, with stochastic rounding.
 *
 * A weight moves by (change + dither) >> shift, where the dither is a hash of its position. Most
 * changes are far below one step, so a bound on a whole column's changes shows from the dither
 * alone that most weights stay as they are. Only the others have their change worked out.
 */
#include "esn_core.h"
#include "esn_dsp.h"

#define GOLDEN UINT32_C(0x9E3779B1) /* 2^32 over the golden ratio */
#define MOST_PRODUCTS (2 * ESN_BLOCK)

ESN_SPECIALISED int32_t dot(const int16_t *pre, const int16_t *post, int products)
{
    int32_t sum = 0;
    int r = 0;
#if ESN_HAS_DSP
#pragma GCC unroll 4
    for (; r < products - 1; r += 2)
        sum = esn_add_products(sum, esn_word(pre + r), esn_word(post + r));
#endif
    for (; r < products; r++)
        sum += pre[r] * post[r];
    return sum;
}

/* The bias makes up for the centring of product r's inputs. Returns the largest of those. */
ESN_SPECIALISED int16_t uncentre(const esn_synapses *synapses, int r, int products)
{
    const int16_t *centre = synapses->centre, *end = centre + synapses->fan_in;
    int16_t *pre = synapses->pre + r;
    int64_t overlap = 0;
    int32_t largest = 0;
    for (; centre != end; pre += products) {
        overlap += (int64_t)*centre++ * *pre;
        largest = ESN_MAX(largest, esn_abs(*pre));
    }
    const int64_t unit = *pre - esn_wide_rounded(overlap, ESN_VALUE_BITS);
    *pre = (int16_t)esn_wide_within(unit, ESN_PRE_LIMIT);
    return (int16_t)largest;
}

/* Lists the rows of a column whose hash is within `reach` of zero, modulo 2^32. */
ESN_APART int find_movable(uint32_t hash, uint32_t stride, uint32_t reach, int rows)
{
    const uint32_t farthest = 2 * reach - 1;
    uint16_t *next = esn_model.events;
    hash += reach;
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++, hash += stride)
        if (!ESN_LIKELY(hash > farthest))
            *next++ = (uint16_t)i;
    return (int)(next - esn_model.events);
}

/* No change in column j exceeds `bound`. */
ESN_SPECIALISED void move_column(const esn_synapses *synapses, int j, uint32_t bound, uint32_t seed,
                                 int products)
{
    const int shift = esn_step_of(synapses)->weight_shift, width = synapses->width;
    const int16_t *pre = synapses->pre, *post = synapses->post + j * products;
    const uint32_t reach = bound >> (shift - 1) ? UINT32_C(1) << 31 : bound << (32 - shift);
    const uint32_t first_hash = seed + (uint32_t)j * GOLDEN, stride = (uint32_t)width * GOLDEN;
    const uint16_t *row = esn_model.events;
    const uint16_t *end = row + find_movable(first_hash, stride, reach, synapses->fan_in);
    for (; row != end; row++) {
        const int32_t dither = (int32_t)((first_hash + *row * stride) >> (32 - shift));
        const int32_t steps = (dot(pre + *row * products, post, products) + dither) >> shift;
        if (steps) {
            int8_t *weight = synapses->weights + *row * width + j;
            *weight = (int8_t)esn_within(*weight + steps, ESN_INT8_LIMIT);
        }
    }
}

/* Only the first `used` of the products hold anything. */
ESN_SPECIALISED void descend(const esn_synapses *synapses, int used, int32_t fraction, int products)
{
    const esn_step *step = esn_step_of(synapses);
    if (!step->factor)
        return;
    const int32_t rate = (int32_t)esn_scaled(step->factor, fraction);
    const int32_t limit = ESN_MIN(ESN_VALUE_LIMIT, (1 << 18) / products); /* sums stay below 2^30 */
    const uint32_t seed = esn_random_bits();
    int16_t largest[MOST_PRODUCTS];
    for (int r = 0; r < used; r++)
        largest[r] = uncentre(synapses, r, products);

    for (int j = 0; j < synapses->width; j++) {
        int16_t *post = synapses->post + j * products;
        uint32_t bound = 0;
        for (int r = used; r < products; r++)
            post[r] = 0;
        for (int r = 0; r < used; r++) {
            if (!post[r])
                continue;
            post[r] = (int16_t)-esn_wide_within(esn_scaled(post[r], rate), limit);
            bound += (uint32_t)(esn_abs(post[r]) * largest[r]);
        }
        if (bound)
            move_column(synapses, j, bound, seed, products);
        const int32_t change = dot(synapses->pre + synapses->fan_in * products, post, products);
        synapses->bias[j] =
            esn_within(synapses->bias[j] + esn_rounded(change, step->bias_shift), ESN_BIAS_LIMIT);
    }
}

static void descend_readout(const esn_synapses *synapses, int frames, int32_t fraction)
{
    descend(synapses, frames, fraction, ESN_BLOCK);
}

/* W -= part / whole * step * dW, for the block's first `frames`. */
void esn_update(int frames, int32_t part, int32_t whole)
{
    const int32_t fraction = (int32_t)(((int64_t)part << ESN_FACTOR_BITS) / whole);
    for (int index = 0; index < ESN_LAYERS; index++)
        descend(&esn_model.layers[index].synapses, 2 * frames, fraction, MOST_PRODUCTS);
    descend_readout(&esn_model.readout, frames, fraction);
    descend_readout(&esn_model.direct, frames, fraction);
}
