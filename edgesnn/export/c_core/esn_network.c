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

/* These two leave their product in esn_model.sums, and return its factor to a bias's point. */
static int32_t weigh_frame(const esn_synapses *synapses)
{
    int16_t *factors = (int16_t *)esn_model.events;
    const int8_t *frame = esn_model.frames;
    for (int i = 0; i < ESN_WIDTH; i++)
        factors[i] = frame[i];
    esn_multiply(weights_of(synapses), synapses->width, factors, ESN_WIDTH, esn_model.sums);
    return INT32_C(1) << synapses->weight_shift;
}

static int32_t weigh_events(const esn_synapses *synapses, int first_row, int events)
{
    const int8_t *rows = weights_of(synapses) + first_row * synapses->width;
    esn_sum_rows(rows, synapses->width, esn_model.events, events, esn_model.sums);
    return (int32_t)ESN_SPIKE << synapses->weight_shift;
}

/* Export has checked that 32 bits hold this, however the weights change. */
static inline int32_t drive(int32_t sum, int32_t factor, int32_t bias)
{
    const int32_t total = sum * factor + bias;
    return esn_within(esn_rounded(total, ESN_BIAS_BITS - ESN_VALUE_BITS), ESN_VALUE_LIMIT);
}

static void add_recurrence(const esn_layer *layer, const int8_t *spikes)
{
    const int width = layer->synapses.width;
    const int events = esn_find_spikes(spikes, width, esn_model.events);
    const int32_t factor = weigh_events(&layer->synapses, layer->inputs, events);
    memcpy(layer->spikes, spikes, (size_t)width);
    for (int j = 0; j < width; j++) {
        const int32_t total = layer->potentials[j] + drive(esn_model.sums[j], factor, 0);
        layer->potentials[j] = (int16_t)esn_within(total, ESN_VALUE_LIMIT);
    }
}

static void filter_current(const esn_layer *layer, int16_t *current)
{
    int16_t *drives = layer->potentials;
    for (int j = 0; j < layer->synapses.width; j++)
        drives[j] = current[j] =
            (int16_t)esn_integrate(current[j], layer->current_leak[j], drives[j], ESN_VALUE_LIMIT);
}

/* The drives come from the product's sums, unless they are already `in_potentials`.
 * Lists the neurons that spike in esn_model.events, and returns their number. */
ESN_SPECIALISED int fire(const esn_layer *layer, int own, int32_t factor, bool in_potentials)
{
    const int16_t *leak = layer->leak, *threshold = layer->threshold;
    const int32_t *sums = esn_model.sums, *bias = bias_of(&layer->synapses);
    int16_t *potentials = layer->potentials, *membrane = layer->membrane + own;
    uint16_t *event = esn_model.events;
    for (int j = 0, width = layer->synapses.width; j < width; j++) {
        const int32_t input = in_potentials ? potentials[j] : drive(sums[j], factor, bias[j]);
        const int32_t potential = esn_integrate(membrane[j], leak[j], input, ESN_VALUE_LIMIT);
        potentials[j] = membrane[j] = (int16_t)potential;
        if (ESN_LIKELY(potential <= threshold[j]))
            continue;
        *event++ = (uint16_t)j;
    }
    return (int)(event - esn_model.events);
}

ESN_APART int fire_from_sums(const esn_layer *layer, int own, int32_t factor)
{
    return fire(layer, own, factor, false);
}

/* Returns the number of spikes. */
static int advance(const esn_layer *layer, esn_lane lane, int32_t factor)
{
    const esn_synapses *synapses = &layer->synapses;
    const int width = synapses->width, own = (int)lane * width;
    const bool is_recurrent = synapses->fan_in > layer->inputs;
    if (!is_recurrent && !layer->current_leak)
        return fire_from_sums(layer, own, factor);
    for (int j = 0; j < width; j++)
        layer->potentials[j] = (int16_t)drive(esn_model.sums[j], factor, bias_of(synapses)[j]);
    if (is_recurrent)
        add_recurrence(layer, layer->last_spikes + own);
    if (layer->current_leak)
        filter_current(layer, layer->current + own);
    return fire(layer, own, factor, true);
}

/* Marks the listed neurons' spikes, and resets them. */
static void reset(const esn_layer *layer, esn_lane lane, int events)
{
    const int width = layer->synapses.width;
    const uint16_t *event = esn_model.events;
    const int16_t *threshold = layer->threshold;
    const bool to_zero = layer->resets_to_zero;
    int16_t *membrane = layer->membrane + (int)lane * width;
    int8_t *spikes = layer->last_spikes + (int)lane * width;
    memset(spikes, 0, (size_t)width);
    while (events--) {
        const int j = *event++;
        spikes[j] = ESN_SPIKE;
        membrane[j] = (int16_t)(to_zero ? 0 : ESN_MIN(membrane[j] - threshold[j], ESN_VALUE_LIMIT));
    }
}

void esn_forward(esn_lane lane)
{
    const esn_synapses *readout = &esn_model.readout, *direct = &esn_model.direct;
    int32_t *scores = esn_model.scores, *sums = esn_model.sums;
    int32_t factor = weigh_frame(&esn_model.layers[0].synapses);
    for (int index = 0; index < ESN_LAYERS; index++) {
        const esn_layer *layer = &esn_model.layers[index];
        const int events = advance(layer, lane, factor);
        reset(layer, lane, events);
        factor = weigh_events(index + 1 < ESN_LAYERS ? &layer[1].synapses : readout, 0, events);
    }
    for (int c = 0; c < ESN_SLOTS; c++)
        scores[c] = drive(sums[c], factor, readout->bias[c]);
    if (direct->fan_in) {
        factor = weigh_frame(direct);
        for (int c = 0; c < ESN_SLOTS; c++)
            scores[c] =
                esn_within(scores[c] + drive(sums[c], factor, direct->bias[c]), ESN_VALUE_LIMIT);
    }
}

static void forget_scores(const esn_synapses *synapses)
{
    if (synapses->weights)
        memset(synapses->mean_scores, 0, ESN_SLOTS * sizeof(int32_t));
}

/* Returns a lane's neurons, and the traces, to zero. */
void esn_rest(esn_lane lane)
{
    for (int index = 0; index < ESN_LAYERS; index++) {
        const esn_layer *layer = &esn_model.layers[index];
        const size_t width = (size_t)layer->synapses.width, own = lane * width;
        memset(layer->membrane + own, 0, width * sizeof(int16_t));
        memset(layer->last_spikes + own, 0, width);
        if (layer->current_leak)
            memset(layer->current + own, 0, width * sizeof(int16_t));
        if (layer->synapses.weights) {
            memset(layer->pre_trace, 0, (size_t)(layer->synapses.fan_in + 1) * sizeof(int16_t));
            memset(layer->post_trace, 0, width * sizeof(int16_t));
        }
        forget_scores(&layer->synapses);
    }
    forget_scores(&esn_model.readout);
    forget_scores(&esn_model.direct);
}
