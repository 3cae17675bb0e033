/* What has been learned: its start in the pretrained model or in flash, and its classes. */
#include "esn_core.h"

esn_state_head esn_head;

int esn_classes(void)
{
    return (int)esn_head.classes;
}

static void load_pretrained(const esn_synapses *synapses)
{
    if (!synapses->weights)
        return;
    const size_t width = (size_t)synapses->width;
    memcpy(synapses->weights, synapses->pretrained_weights, (size_t)synapses->fan_in * width);
    memcpy(synapses->bias, synapses->pretrained_bias, width * sizeof(int32_t));
}

void esn_load(bool pretrained)
{
    const int slot = esn_find_current();
    memset(esn_model.arena.bytes, 0, esn_model.arena.size);
    if (slot >= 0 && !pretrained) {
        uint32_t offset = ESN_HEADER_BYTES;
        for (int index = 0; index < ESN_SAVED_SPANS; index++) {
            const esn_span *span = &esn_model.saved[index];
            esn_port_read(slot, offset, span->bytes, span->size);
            offset += span->size;
        }
        return;
    }
    esn_head = (esn_state_head){.classes = ESN_OUTPUTS};
    for (int index = 0; index < ESN_LAYERS; index++)
        load_pretrained(&esn_model.layers[index].synapses);
    load_pretrained(&esn_model.readout);
    load_pretrained(&esn_model.direct);
}

/* Bytes of the raw state, as it is in RAM. */
void esn_state_read(uint32_t offset, uint8_t *out, uint32_t size)
{
    for (const esn_span *span = esn_model.saved; size; span++) {
        const uint32_t skipped = ESN_MIN(offset, span->size);
        const uint32_t taken = ESN_MIN(size, span->size - skipped);
        memcpy(out, (const uint8_t *)span->bytes + skipped, taken);
        offset -= skipped, out += taken, size -= taken;
    }
}

static bool field_is_within(int slot, uint32_t offset, size_t size, uint64_t least, uint64_t most)
{
    uint64_t value = 0;
    esn_port_read(slot, ESN_HEADER_BYTES + offset, &value, size);
    return least <= value && value <= most;
}

/* Whether all that is used as a count or an index is in range. */
bool esn_state_fits(int slot)
{
    for (uint32_t group = 0; group < (ESN_REGRESSION ? 1 : ESN_SLOTS); group++)
        if (!field_is_within(slot, ESN_FILLED_AT + 4 * group, 4, 0, ESN_EXAMPLES))
            return false;
    return field_is_within(slot, offsetof(esn_state_head, due), 8, 0, ESN_REPLAYS) &&
           field_is_within(slot, offsetof(esn_state_head, replayed), 8, 0, UINT64_MAX >> 2) &&
           field_is_within(slot, offsetof(esn_state_head, random), 8, 0, UINT32_MAX) &&
           field_is_within(slot, offsetof(esn_state_head, classes), 4, ESN_OUTPUTS, ESN_SLOTS);
}

static int32_t floored_mean(int64_t sum, int count)
{
    return (int32_t)(sum / count - (sum % count < 0));
}

/* A new class starts as the average of those before it, so it never wins. */
int esn_add_class(const char *name)
{
    const esn_synapses *readout = &esn_model.readout;
    const int added = esn_classes();
    if (added < ESN_OUTPUTS || added >= ESN_SLOTS)
        return -1;
    for (int i = 0; i < readout->fan_in; i++) {
        int8_t *row = readout->weights + i * ESN_SLOTS;
        int32_t sum = 0;
        for (int c = 0; c < added; c++)
            sum += row[c];
        row[added] = (int8_t)floored_mean(sum, added);
    }
    int64_t biases = 0;
    for (int c = 0; c < added; c++)
        biases += readout->bias[c];
    readout->bias[added] = floored_mean(biases, added);
    for (int at = 0; at < ESN_NAME_BYTES && name[at]; at++)
        esn_head.names[added - ESN_OUTPUTS][at] = name[at];
    esn_head.classes++;
    return added;
}
