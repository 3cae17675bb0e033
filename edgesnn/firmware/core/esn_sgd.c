/* Applies a block's update to int8 weights, with stochastic rounding.
 *
 * A weight moves by (change + dither) >> shift, where the dither is a hash of its position. Most
 * changes are far below one unit, so a bound on a whole column's changes shows from the dither
 * alone that most weights stay as they are. The change is computed only for the others.
 */
#include "esn_core.h"
#include "esn_dsp.h"

#define GOLDEN UINT32_C(0x9E3779B1) /* 2^32 over the golden ratio */

ESN_INLINE int32_t dot(const int16_t *pre, const int16_t *post, int products)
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

/* Makes the bias compensate for the centring of product r's inputs. Returns the largest input. */
ESN_INLINE int32_t uncentre(const esn_synapses *synapses, int r, int products)
{
    const int16_t *centre = synapses->centre, *end = centre + synapses->fan_in;
    int16_t *pre = synapses->pre + r;
    int64_t overlap = 0;
    int32_t largest = 0;
#if ESN_HAS_DSP
#pragma GCC unroll 4
#endif
    for (; centre != end; pre += products) {
        overlap += (int64_t)*centre++ * *pre;
        largest = ESN_MAX(largest, esn_abs(*pre));
    }
    *pre = (int16_t)esn_clip_wide(*pre - esn_wide_rounded(overlap, ESN_VALUE_BITS), ESN_PRE_LIMIT);
    return largest;
}

/* The first place in rows_by_hash whose row * stride is at least `least`, or else the end. */
static inline const uint16_t *find_hash(const esn_synapses *synapses, uint32_t stride,
                                        uint32_t least)
{
    const uint16_t *rows = synapses->rows_by_hash, *end = rows + synapses->fan_in;
    const uint16_t *row = rows + ((least >> 16) * (uint32_t)synapses->fan_in >> 16);
    while (row != rows && row[-1] * stride >= least) /* hashes lie evenly, so the guess is near */
        row--;
    while (row != end && *row * stride < least)
        row++;
    return row;
}

/* No change in column j exceeds `bound`. So only a weight whose hash is within `reach` of zero,
 * modulo 2^32, can move, and those are neighbours in the ring of rows_by_hash. */
ESN_INLINE void update_column(const esn_synapses *synapses, int j, int shift, uint32_t bound,
                              uint32_t seed, int products)
{
    const int width = synapses->width;
    const int16_t *pre = synapses->pre, *post = synapses->post + j * products;
    const uint32_t reach = bound >> (shift - 1) ? UINT32_C(1) << 31 : bound << (32 - shift);
    const uint32_t first_hash = seed + (uint32_t)j * GOLDEN, stride = (uint32_t)width * GOLDEN;
    const uint16_t *rows = synapses->rows_by_hash, *end = rows + synapses->fan_in;
    const uint16_t *row = find_hash(synapses, stride, 0 - first_hash - reach);
    for (int left = synapses->fan_in; left; left--, row++) {
        if (row == end)
            row = rows;
        const uint32_t hash = first_hash + *row * stride;
        if (hash + reach > 2 * reach - 1)
            return;
        const int32_t dither = (int32_t)(hash >> (32 - shift));
        const int32_t change = (dot(pre + *row * products, post, products) + dither) >> shift;
        if (change) {
            int8_t *weight = synapses->weights + *row * width + j;
            *weight = (int8_t)esn_clip(*weight + change, ESN_INT8_LIMIT);
        }
    }
}

/* Multiplies a column's factors by -rate. Returns a bound on the changes of its weights. */
ESN_INLINE uint32_t scale_column(int16_t *post, const int32_t *largest, int32_t rate, int products)
{
    const int32_t limit = ESN_MIN(ESN_VALUE_LIMIT, (1 << 18) / products); /* sums stay below 2^30 */
    const bool fits_32_bits = esn_abs(rate) < 1 << 15;
    uint32_t bound = 0;
#if ESN_HAS_DSP /* on a smaller processor, this would take kilobytes */
#pragma GCC unroll 8
#endif
    for (int r = 0; r < products; r++) {
        if (!post[r])
            continue;
        const int32_t step = ESN_LIKELY(fits_32_bits)
                                 ? esn_clip(esn_rounded(post[r] * rate, ESN_FACTOR_BITS), limit)
                                 : esn_clip_wide(esn_scaled(post[r], rate), limit);
        post[r] = (int16_t)-step;
        bound += (uint32_t)(esn_abs(step) * largest[r]);
    }
    return bound;
}

/* Only the first `used` of the outer products hold anything. */
ESN_INLINE void update_synapses(esn_context *ctx, const esn_synapses *synapses, int used,
                                int32_t fraction, int products)
{
    const esn_learning_rate *full = &synapses->learning_rates[ctx->options.learn];
    const int32_t rate = (int32_t)esn_scaled(full->factor, fraction);
    const uint32_t seed = esn_random_bits(ctx);
    int32_t *largest = ctx->largest_inputs;
    for (int r = 0; r < used; r++)
        largest[r] = uncentre(synapses, r, products);

    for (int j = 0; j < synapses->width; j++) {
        int16_t *post = synapses->post + j * products;
        for (int r = used; r < products; r++)
            post[r] = 0;
        const uint32_t bound = scale_column(post, largest, rate, products);
        if (bound)
            update_column(synapses, j, full->weight_shift, bound, seed, products);
        const int32_t change = dot(synapses->pre + synapses->fan_in * products, post, products);
        synapses->bias[j] =
            esn_clip(synapses->bias[j] + esn_rounded(change, full->bias_shift), ESN_BIAS_LIMIT);
    }
}

/* The default block of 4 frames gets loops of constant length, which are faster. */
static void sgd_step(esn_context *ctx, const esn_synapses *synapses, int used, int32_t fraction,
                     int products)
{
    if (!esn_is_learning(ctx, synapses))
        return;
    if (products == 8)
        update_synapses(ctx, synapses, used, fraction, 8);
    else
        update_synapses(ctx, synapses, used, fraction, products);
}

/* W -= that fraction of the learning rate * dW, for the block's first `frames`.
 * A layer has two outer products a frame, and a readout has one. */
void esn_apply_updates(esn_context *ctx, int frames, int32_t numerator, int32_t denominator)
{
    const int block = ctx->model->rule.block;
    const int32_t fraction = (int32_t)(((int64_t)numerator << ESN_FACTOR_BITS) / denominator);
    for (int index = 0; index < ctx->model->layers; index++)
        sgd_step(ctx, &ctx->layers[index].synapses, 2 * frames, fraction, 2 * block);
    sgd_step(ctx, &ctx->readout, frames, fraction, block);
    sgd_step(ctx, &ctx->direct, frames, fraction, block);
}
