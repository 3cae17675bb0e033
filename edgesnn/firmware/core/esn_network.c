/* One frame through the leaky integrate-and-fire layers and the readout. */
#include "esn_core.h"

static const int8_t *weights_of(const esn_synapses *synapses)
{
    return synapses->weights ? synapses->weights : synapses->pretrained_weights;
}

static const int32_t *bias_of(const esn_synapses *synapses)
{
    return synapses->weights ? synapses->bias : synapses->pretrained_bias;
}

/* These two leave W x in ctx->sums, and return the factor that gives it the scale of a bias. */
static int32_t project_frame(esn_context *ctx, const esn_synapses *synapses)
{
    const int width = ctx->model->width;
    int16_t *factors = (int16_t *)ctx->events;
    for (int i = 0; i < width; i++)
        factors[i] = ctx->frames[i];
    esn_multiply(weights_of(synapses), synapses->width, factors, width, ctx->sums);
    return INT32_C(1) << synapses->weight_shift;
}

static int32_t project_events(esn_context *ctx, const esn_synapses *synapses, int first_row,
                              int events)
{
    const int8_t *rows = weights_of(synapses) + first_row * synapses->width;
    esn_sum_rows(rows, synapses->width, ctx->events, events, ctx->sums);
    return (int32_t)ESN_SPIKE << synapses->weight_shift;
}

/* Export has checked that 32 bits hold this, however the weights change. */
static inline int32_t drive(int32_t sum, int32_t factor, int32_t bias)
{
    const int32_t total = sum * factor + bias;
    return esn_clip(esn_rounded(total, ESN_BIAS_BITS - ESN_VALUE_BITS), ESN_VALUE_LIMIT);
}

static void add_recurrence(esn_context *ctx, const esn_layer *layer, const int8_t *spikes)
{
    const int width = layer->synapses.width;
    const int events = esn_find_spikes(spikes, width, ctx->events);
    const int32_t factor = project_events(ctx, &layer->synapses, layer->inputs, events);
    memcpy(layer->spikes, spikes, (size_t)width);
    for (int j = 0; j < width; j++) {
        const int32_t total = layer->potentials[j] + drive(ctx->sums[j], factor, 0);
        layer->potentials[j] = (int16_t)esn_clip(total, ESN_VALUE_LIMIT);
    }
}

static void filter_current(const esn_layer *layer, int16_t *current)
{
    int16_t *drives = layer->potentials;
    for (int j = 0; j < layer->synapses.width; j++)
        drives[j] = current[j] =
            (int16_t)esn_integrate(current[j], layer->current_leak[j], drives[j], ESN_VALUE_LIMIT);
}

/* The drives come from ctx->sums, unless they are already `in_potentials`. `start` is where the
 * neuron state begins. Lists the neurons that spike in ctx->events, and returns their number. */
ESN_INLINE int fire(esn_context *ctx, const esn_layer *layer, int start, int32_t factor,
                    bool in_potentials)
{
    const int16_t *leak = layer->leak, *threshold = layer->threshold;
    const int32_t *sums = ctx->sums, *bias = bias_of(&layer->synapses);
    int16_t *potentials = layer->potentials, *membrane = layer->membrane + start;
    uint16_t *event = ctx->events;
    for (int j = 0, width = layer->synapses.width; j < width; j++) {
        const int32_t input = in_potentials ? potentials[j] : drive(sums[j], factor, bias[j]);
        const int32_t potential = esn_integrate(membrane[j], leak[j], input, ESN_VALUE_LIMIT);
        potentials[j] = membrane[j] = (int16_t)potential;
        if (ESN_LIKELY(potential <= threshold[j]))
            continue;
        *event++ = (uint16_t)j;
    }
    return (int)(event - ctx->events);
}

ESN_NOINLINE int fire_from_sums(esn_context *ctx, const esn_layer *layer, int start, int32_t factor)
{
    return fire(ctx, layer, start, factor, false);
}

/* Returns the number of spikes. */
static int advance(esn_context *ctx, const esn_layer *layer, int start, int32_t factor)
{
    const esn_synapses *synapses = &layer->synapses;
    const bool is_recurrent = synapses->fan_in > layer->inputs;
    if (!is_recurrent && !layer->current_leak)
        return fire_from_sums(ctx, layer, start, factor);
    for (int j = 0; j < synapses->width; j++)
        layer->potentials[j] = (int16_t)drive(ctx->sums[j], factor, bias_of(synapses)[j]);
    if (is_recurrent)
        add_recurrence(ctx, layer, layer->last_spikes + start);
    if (layer->current_leak)
        filter_current(layer, layer->current + start);
    return fire(ctx, layer, start, factor, true);
}

/* Records the spikes of the listed neurons, and resets their membranes. */
ESN_NOINLINE void reset_fired(const esn_layer *layer, int start, const uint16_t *event, int events)
{
    const int16_t *threshold = layer->threshold;
    const bool to_zero = layer->resets_to_zero;
    int16_t *membrane = layer->membrane + start;
    int8_t *spikes = layer->last_spikes + start;
    memset(spikes, 0, (size_t)layer->synapses.width);
    while (events--) {
        const int j = *event++;
        spikes[j] = ESN_SPIKE;
        membrane[j] = (int16_t)(to_zero ? 0 : ESN_MIN(membrane[j] - threshold[j], ESN_VALUE_LIMIT));
    }
}

void esn_forward(esn_context *ctx, esn_neuron_state state)
{
    const esn_synapses *readout = &ctx->readout, *direct = &ctx->direct;
    const esn_layer *layer = ctx->layers, *last = layer + ctx->model->layers - 1;
    int32_t *scores = ctx->scores, *sums = ctx->sums;
    int32_t factor = project_frame(ctx, &layer->synapses);
    for (; layer <= last; layer++) {
        const int start = (int)state * layer->synapses.width;
        const int events = advance(ctx, layer, start, factor);
        reset_fired(layer, start, ctx->events, events);
        factor = project_events(ctx, layer < last ? &layer[1].synapses : readout, 0, events);
    }
    for (int c = 0; c < readout->width; c++)
        scores[c] = drive(sums[c], factor, readout->bias[c]);
    if (direct->fan_in)
        factor = project_frame(ctx, direct);
    for (int c = 0; c < direct->width; c++)
        scores[c] = esn_clip(scores[c] + drive(sums[c], factor, direct->bias[c]), ESN_VALUE_LIMIT);
}

static void reset_mean_scores(esn_context *ctx, const esn_synapses *synapses)
{
    if (synapses->weights)
        memset(synapses->mean_scores, 0, (size_t)ctx->model->capacity * sizeof(int32_t));
}

/* Sets one neuron state, and the traces, to zero. */
void esn_reset_state(esn_context *ctx, esn_neuron_state state)
{
    for (int index = 0; index < ctx->model->layers; index++) {
        const esn_layer *layer = &ctx->layers[index];
        const size_t width = (size_t)layer->synapses.width, start = state * width;
        memset(layer->membrane + start, 0, width * sizeof(int16_t));
        memset(layer->last_spikes + start, 0, width);
        if (layer->current_leak)
            memset(layer->current + start, 0, width * sizeof(int16_t));
        if (layer->synapses.weights) {
            memset(layer->pre_trace, 0, (size_t)(layer->synapses.fan_in + 1) * sizeof(int16_t));
            memset(layer->post_trace, 0, width * sizeof(int16_t));
        }
        reset_mean_scores(ctx, &layer->synapses);
    }
    reset_mean_scores(ctx, &ctx->readout);
    reset_mean_scores(ctx, &ctx->direct);
}
