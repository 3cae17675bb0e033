/* TESS: adds the frame that was just replayed to the waiting update.
 *
 *     h[t] = lambda_post h[t-1] + psi(u[t-1])
 *     q[t] = lambda_pre q[t-1] + x[t]
 *     m[t] = B' (f(gain B o[t]) - y[t])
 *     dW[t] = alpha_pre (m psi(u[t])) q[t]' + alpha_post (m h[t]) x[t]'
 *
 * Each layer needs only its own input, potentials and spikes, and the target. The readout learns by
 * the delta rule.
 */
#include "esn_core.h"

#define PRODUCTS (2 * ESN_BLOCK) /* of a layer, in a block */
#define SURROGATE_BITS 10
#define POST_BITS 12
#define SURROGATE_HEIGHT 19661 /* 0.3, as a factor from a value to SURROGATE_BITS */
#define LOG2_E 369             /* with ESN_VALUE_BITS */

/* exp(-lag). A parabola gives 2^-part within 0.3%, and a shift gives the rest. */
static int32_t falloff(int32_t lag)
{
    const int32_t halvings = (lag * LOG2_E) >> ESN_VALUE_BITS, part = halvings & (ESN_ONE - 1);
    const int32_t whole = ESN_MIN(halvings >> ESN_VALUE_BITS, 15);
    return (16384 - ((part * (10976 - ((part * 2784) >> 8))) >> 8)) >> whole;
}

static void softmax(const int32_t *scores, int count, int32_t *shares)
{
    int32_t best = scores[0], total = 0;
    for (int c = 1; c < count; c++)
        best = ESN_MAX(best, scores[c]);
    for (int c = 0; c < count; c++)
        total += shares[c] = falloff(best - scores[c]);
    for (int c = 0; c < count; c++)
        shares[c] = ((shares[c] << ESN_VALUE_BITS) + (total >> 1)) / total;
}

/* One error for each class in use, in scratch. `scores` may be esn_model.sums. */
static const int16_t *errors_of(const esn_synapses *synapses, const int32_t *scores,
                                const int32_t *targets, int age)
{
    const int count = esn_classes();
    const int32_t *outputs = synapses->mean_scores;
    int16_t *errors = (int16_t *)esn_model.events;
    esn_smooth(scores, synapses->mean_scores, count, age, ESN_SMOOTHING);
    if (!ESN_REGRESSION) {
        softmax(outputs, count, esn_model.sums);
        outputs = esn_model.sums;
    }
    for (int c = 0; c < count; c++) {
        const int32_t error = esn_wide_within((int64_t)outputs[c] - targets[c], ESN_ERROR_LIMIT);
        errors[c] = (int16_t)(targets[c] == ESN_NO_TARGET ? 0 : error);
    }
    return errors;
}

static inline int32_t centred(int32_t x, int32_t centre)
{
    return x * (1 << (ESN_VALUE_BITS - ESN_INPUT_BITS)) - centre;
}

static void gather_readout(const esn_synapses *synapses, const int8_t *x, const int32_t *targets,
                           int row, int age)
{
    if (!esn_step_of(synapses)->factor)
        return;
    const int16_t *errors = errors_of(synapses, esn_model.scores, targets, age);
    int16_t *pre = synapses->pre + row;
    for (int i = 0; i < synapses->fan_in; i++, pre += ESN_BLOCK)
        *pre = (int16_t)centred(x[i], synapses->centre[i]);
    *pre = ESN_ONE;
    for (int c = 0; c < ESN_SLOTS; c++)
        synapses->post[c * ESN_BLOCK + row] = c < esn_classes() ? errors[c] : 0;
}

/* Writes q[t] and x[t] side by side. */
static inline void trace_input(int32_t x, int16_t *trace, int16_t *pre)
{
    pre[0] = *trace = (int16_t)esn_integrate(*trace, ESN_LAMBDA_PRE, x, ESN_PRE_LIMIT);
    pre[1] = (int16_t)x;
}

static void trace_inputs(const esn_layer *layer, int first, const int8_t *x, int count, int row)
{
    const int16_t *centre = layer->synapses.centre + first;
    int16_t *trace = layer->pre_trace + first;
    int16_t *pre = layer->synapses.pre + first * PRODUCTS + 2 * row;
    for (int i = 0; i < count; i++, pre += PRODUCTS)
        trace_input(centred(x[i], centre[i]), trace + i, pre);
}

/* Leaves m[t] in esn_model.sums. */
static void learning_signal(const esn_layer *layer, const int8_t *spikes, const int32_t *targets,
                            int age)
{
    const int width = layer->synapses.width, classes = esn_classes();
    const uint16_t *events = esn_model.events;
    const int count = esn_find_spikes(spikes, width, esn_model.events);
    int32_t *scores = esn_model.sums;
    for (int c = 0; c < classes; c++) {
        const int8_t *wave = layer->b_matrix + c * width;
        int32_t sum = 0;
        for (int k = 0; k < count; k++)
            sum += wave[events[k]];
        scores[c] = esn_wide_within(esn_scaled(sum * ESN_SPIKE, ESN_GAIN), ESN_VALUE_LIMIT);
    }
    const int16_t *errors = errors_of(&layer->synapses, scores, targets, age);
    esn_multiply(layer->b_matrix, width, errors, classes, esn_model.sums);
}

static inline int16_t modulated(int32_t sensitivity, int32_t signal, int32_t alpha)
{
    const int bits = SURROGATE_BITS + ESN_VALUE_BITS - POST_BITS;
    return (int16_t)esn_within(esn_rounded(sensitivity * signal * alpha, bits), ESN_VALUE_LIMIT);
}

/* Writes m psi(u[t]) and m h[t] side by side. */
static void modulate(const esn_layer *layer, int row)
{
    const int16_t *potentials = layer->potentials, *threshold = layer->threshold;
    const int32_t *signals = esn_model.sums;
    int16_t *trace = layer->post_trace, *post = layer->synapses.post + 2 * row;
    for (int j = 0, width = layer->synapses.width; j < width; j++, post += PRODUCTS) {
        const int32_t nearness = ESN_ONE - esn_abs(potentials[j] - threshold[j]), h = trace[j];
        if (nearness <= 0 && !h) {
            post[0] = post[1] = 0;
            continue;
        }
        const int32_t psi = esn_rounded(ESN_MAX(nearness, 0) * SURROGATE_HEIGHT, ESN_FACTOR_BITS);
        const int32_t signal = esn_within(signals[j], ESN_VALUE_LIMIT);
        trace[j] = (int16_t)esn_integrate(h, ESN_LAMBDA_POST, psi, ESN_PRE_LIMIT);
        post[0] = modulated(psi, signal, ESN_ALPHA_PRE);
        post[1] = modulated(h, signal, ESN_ALPHA_POST);
    }
}

/* `row` is the frame's place in its block, and `age` the number of frames since the last rest. */
void esn_gather(const int32_t *targets, int row, int age)
{
    const int8_t *x = esn_model.frames;
    for (int index = 0; index < ESN_LAYERS; index++) {
        const esn_layer *layer = &esn_model.layers[index];
        const esn_synapses *synapses = &layer->synapses;
        const int8_t *spikes = layer->last_spikes + ESN_REPLAY * synapses->width;
        if (esn_step_of(synapses)->factor) {
            const int inputs = layer->inputs, fan_in = synapses->fan_in;
            trace_inputs(layer, 0, x, inputs, row);
            trace_inputs(layer, inputs, layer->spikes, fan_in - inputs, row);
            trace_input(ESN_ONE, layer->pre_trace + fan_in,
                        synapses->pre + fan_in * PRODUCTS + 2 * row);
            learning_signal(layer, spikes, targets, age);
            modulate(layer, row);
        }
        x = spikes;
    }
    gather_readout(&esn_model.readout, x, targets, row, age);
    gather_readout(&esn_model.direct, esn_model.frames, targets, row, age);
}
