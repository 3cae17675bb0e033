/* TESS (Apolinario, Roy and Frenkel, arXiv:2502.01837), for the frame that was just replayed.
 *
 *     psi(u) = 0.3 max(0, 1 - |u - v_th|)
 *     h[t]   = lambda_post h[t-1] + psi(u[t-1])
 *     q[t]   = lambda_pre q[t-1] + x[t]
 *     m[t]   = B' (f(gain B o[t]) - y[t])
 *     dW[t]  = alpha_pre (m psi(u[t])) q[t]' + alpha_post (m h[t]) x[t]'
 *
 * Each layer needs only its own input x, potentials u and spikes o, and the target y. f is softmax
 * for classes, and the identity for real-valued targets. The readout learns by the delta rule.
 * dW is kept as its factors, until esn_sgd.c applies a block of them.
 */
#include "esn_core.h"

#define PSI_BITS 10
#define POST_BITS 12
#define PSI_HEIGHT 19661 /* 0.3, as a factor from a value to PSI_BITS */
#define LOG2_E 369       /* with ESN_VALUE_BITS */

/* psi(u) */
static inline int32_t surrogate_gradient(int32_t u, int32_t v_th)
{
    const int32_t nearness = ESN_ONE - esn_abs(u - v_th);
    return nearness > 0 ? esn_rounded(nearness * PSI_HEIGHT, ESN_FACTOR_BITS) : 0;
}

/* h[t] or q[t], from its last value and psi(u[t-1]) or x[t]. */
static inline int16_t trace(int32_t last, int32_t lambda, int32_t input)
{
    return (int16_t)esn_integrate(last, lambda, input, ESN_PRE_LIMIT);
}

/* exp(-x). A parabola gives 2^-part within 0.3%, and a shift gives the rest. */
static int32_t negative_exp(int32_t x)
{
    const int32_t halvings = (x * LOG2_E) >> ESN_VALUE_BITS, part = halvings & (ESN_ONE - 1);
    const int32_t whole = ESN_MIN(halvings >> ESN_VALUE_BITS, 15);
    return (16384 - ((part * (10976 - ((part * 2784) >> 8))) >> 8)) >> whole;
}

const int32_t *esn_softmax(esn_context *ctx, const int32_t *scores)
{
    const int count = esn_classes(ctx);
    int32_t *shares = ctx->sums, best = scores[0], total = 0;
    for (int c = 1; c < count; c++)
        best = ESN_MAX(best, scores[c]);
    for (int c = 0; c < count; c++)
        total += shares[c] = negative_exp(best - scores[c]);
    for (int c = 0; c < count; c++)
        shares[c] = ((shares[c] << ESN_VALUE_BITS) + (total >> 1)) / total;
    return shares;
}

/* f(scores) - y[t] for each output in use, in ctx->events. `scores` may be ctx->sums. */
static const int16_t *errors_of(esn_context *ctx, const esn_synapses *synapses,
                                const int32_t *scores, int age)
{
    const esn_model *model = ctx->model;
    const int count = esn_classes(ctx);
    esn_smooth(scores, synapses->mean_scores, count, age, model->rule.smoothing);
    const int32_t *f =
        model->targets ? synapses->mean_scores : esn_softmax(ctx, synapses->mean_scores);
    const int32_t *y = ctx->replay_targets;
    int16_t *errors = (int16_t *)ctx->events;
    for (int c = 0; c < count; c++) {
        const int32_t error = esn_clip_wide((int64_t)f[c] - y[c], model->rule.error_limit);
        errors[c] = (int16_t)(y[c] == ESN_NO_TARGET ? 0 : error);
    }
    return errors;
}

/* m[t], in ctx->sums. */
static void learning_signal(esn_context *ctx, const esn_layer *layer, const int8_t *o, int age)
{
    const int width = layer->synapses.width, classes = esn_classes(ctx);
    const int count = esn_find_spikes(o, width, ctx->events);
    for (int c = 0; c < classes; c++) {
        const int8_t *b_row = layer->b_matrix + c * width;
        int32_t sum = 0;
        for (int k = 0; k < count; k++)
            sum += b_row[ctx->events[k]];
        const int64_t score = esn_scaled(sum * ESN_SPIKE, ctx->model->rule.gain);
        ctx->sums[c] = esn_clip_wide(score, ESN_VALUE_LIMIT);
    }
    const int16_t *errors = errors_of(ctx, &layer->synapses, ctx->sums, age);
    esn_multiply(layer->b_matrix, width, errors, classes, ctx->sums);
}

static inline int16_t centred(int32_t x, int32_t centre)
{
    return (int16_t)(x * (1 << (ESN_VALUE_BITS - ESN_INPUT_BITS)) - centre);
}

/* dW's presynaptic factors, q[t] and x[t], side by side. For `count` inputs from `first`. */
static void pre_factors(const esn_rule *rule, const esn_layer *layer, int row, int first,
                        const int8_t *inputs, const int16_t *centre, int count)
{
    const int products = 2 * rule->block;
    int16_t *q = layer->pre_trace + first, *pre = layer->synapses.pre + first * products + 2 * row;
    for (int i = 0; i < count; i++, pre += products) {
        const int16_t x = centred(inputs[i], centre[i]);
        pre[0] = q[i] = trace(q[i], rule->lambda_pre, x);
        pre[1] = x;
    }
}

static inline int16_t modulated(int32_t alpha, int32_t m, int32_t eligibility)
{
    const int bits = PSI_BITS + ESN_VALUE_BITS - POST_BITS;
    return (int16_t)esn_clip(esn_rounded(alpha * m * eligibility, bits), ESN_VALUE_LIMIT);
}

/* dW's postsynaptic factors, alpha_pre m psi(u[t]) and alpha_post m h[t], side by side. */
static void post_factors(const esn_rule *rule, const esn_layer *layer, int row, const int32_t *m)
{
    const int16_t *u = layer->potentials, *v_th = layer->threshold;
    int16_t *traces = layer->post_trace, *post = layer->synapses.post + 2 * row;
    for (int j = 0, width = layer->synapses.width; j < width; j++, post += 2 * rule->block) {
        const int32_t psi = surrogate_gradient(u[j], v_th[j]), h = traces[j];
        if (!psi && !h) {
            post[0] = post[1] = 0;
            continue;
        }
        const int32_t m_j = esn_clip(m[j], ESN_VALUE_LIMIT);
        post[0] = modulated(rule->alpha_pre, m_j, psi);
        post[1] = modulated(rule->alpha_post, m_j, h);
        traces[j] = trace(h, rule->lambda_post, psi);
    }
}

/* dW[t] = (f(scores) - y[t]) x[t]' */
static void delta_rule(esn_context *ctx, const esn_synapses *synapses, const int8_t *x, int row,
                       int age)
{
    if (!esn_is_learning(ctx, synapses))
        return;
    const int block = ctx->model->rule.block, classes = esn_classes(ctx);
    const int16_t *errors = errors_of(ctx, synapses, ctx->scores, age);
    int16_t *pre = synapses->pre + row;
    for (int i = 0; i < synapses->fan_in; i++, pre += block)
        *pre = centred(x[i], synapses->centre[i]);
    *pre = ESN_ONE;
    for (int c = 0; c < synapses->width; c++)
        synapses->post[c * block + row] = c < classes ? errors[c] : 0;
}

/* `row` is the frame's place in its block, and `age` its step in the replay. */
void esn_accumulate_update(esn_context *ctx, int row, int age)
{
    static const int8_t bias_input = ESN_SPIKE;
    static const int16_t bias_centre = 0;
    const esn_rule *rule = &ctx->model->rule;
    const int8_t *x = ctx->frames;
    for (int index = 0; index < ctx->model->layers; index++) {
        const esn_layer *layer = &ctx->layers[index];
        const int8_t *o = layer->last_spikes + ESN_REPLAY * layer->synapses.width;
        if (esn_is_learning(ctx, &layer->synapses)) {
            const int inputs = layer->inputs, fan_in = layer->synapses.fan_in;
            const int16_t *centre = layer->synapses.centre;
            pre_factors(rule, layer, row, 0, x, centre, inputs);
            pre_factors(rule, layer, row, inputs, layer->spikes, centre + inputs, fan_in - inputs);
            pre_factors(rule, layer, row, fan_in, &bias_input, &bias_centre, 1);
            learning_signal(ctx, layer, o, age);
            post_factors(rule, layer, row, ctx->sums);
        }
        x = o;
    }
    delta_rule(ctx, &ctx->readout, x, row, age);
    delta_rule(ctx, &ctx->direct, ctx->frames, row, age);
}
