/* What has been learned: its start in the pretrained model, and its classes. */
#include "esn_core.h"

static void load_pretrained(const esn_synapses *synapses)
{
    if (!synapses->weights)
        return;
    const size_t width = (size_t)synapses->width;
    memcpy(synapses->weights, synapses->pretrained_weights, (size_t)synapses->fan_in * width);
    memcpy(synapses->bias, synapses->pretrained_bias, width * sizeof(int32_t));
}

/* A new class starts as the mean of those before it, so it does not win until it is taught. */
static void add_output(const esn_synapses *readout, int added)
{
    for (int i = 0; i < readout->fan_in; i++) {
        int8_t *row = readout->weights + i * readout->width;
        int32_t sum = 0;
        for (int c = 0; c < added; c++)
            sum += row[c];
        row[added] = (int8_t)esn_floored_mean(sum, added);
    }
    int64_t biases = 0;
    for (int c = 0; c < added; c++)
        biases += readout->bias[c];
    readout->bias[added] = (int32_t)esn_floored_mean(biases, added);
}

void esn_load_pretrained_weights(esn_context *ctx)
{
    for (int index = 0; index < ctx->model->layers; index++)
        load_pretrained(&ctx->layers[index].synapses);
    load_pretrained(&ctx->readout);
    load_pretrained(&ctx->direct);
    for (int added = ctx->model->outputs; added < esn_classes(ctx); added++)
        add_output(&ctx->readout, added);
}

void esn_reset(esn_context *ctx)
{
    const esn_model *model = ctx->model;
    memset(ctx->arena, 0, model->arena_bytes);
    memset(&ctx->stream, 0, sizeof ctx->stream);
    ctx->stream.live.label = ctx->stream.late.label = ctx->stream.pending_label = ESN_NO_LABEL;
    ctx->counters->classes = (uint32_t)model->outputs;
    memcpy(ctx->last_valid, model->front_end.signal_mean, (size_t)model->channels * sizeof(float));
    memcpy(ctx->at_last_frame, ctx->last_valid, (size_t)model->channels * sizeof(float));
    esn_load_pretrained_weights(ctx);
}

int esn_classes(const esn_context *ctx)
{
    return (int)ctx->counters->classes;
}

int32_t esn_findings(const esn_context *ctx, int label, esn_finding finding)
{
    const bool exists = 0 <= label && label < esn_classes(ctx) && (unsigned)finding < ESN_FINDINGS;
    return ctx->matching && exists ? ctx->matching->lesson_findings[label][finding] : 0;
}

esn_status esn_check_label(const esn_context *ctx, int label)
{
    if (ctx->model->targets)
        return label > 0 ? ESN_INVALID : ESN_OK;
    return label < esn_classes(ctx) ? ESN_OK : ESN_NO_SUCH_CLASS;
}

int esn_groups_with_examples(const esn_context *ctx)
{
    int count = 0;
    for (int group = 0; group < ESN_MIN(ctx->model->rehearsal.groups, esn_classes(ctx)); group++)
        count += ctx->filled[group] > 0;
    return count;
}

static char lower_case(char c)
{
    return 'A' <= c && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

static char *added_name(const esn_context *ctx, int label)
{
    return (char *)ctx->added_names + (label - ctx->model->outputs) * ESN_NAME_BYTES;
}

/* An exact match comes first. Without one, a name that matches several classes is invalid. */
static int find_class(const esn_context *ctx, const char *name)
{
    int found = ESN_NO_SUCH_CLASS;
    for (int c = 0; c < esn_classes(ctx); c++) {
        const bool is_added = c >= ctx->model->outputs;
        const char *known = is_added ? added_name(ctx, c) : ctx->model->names[c];
        const size_t most = is_added ? ESN_NAME_BYTES : strlen(known) + 1;
        if (!strncmp(name, known, most))
            return c;
        size_t at = 0;
        while (at < most && name[at] && lower_case(name[at]) == lower_case(known[at]))
            at++;
        if (at == most || name[at] == known[at])
            found = found == ESN_NO_SUCH_CLASS ? c : ESN_INVALID;
    }
    return found;
}

int esn_add_class(esn_context *ctx, const char *name)
{
    const int added = esn_classes(ctx), known = find_class(ctx, name);
    if (known != ESN_NO_SUCH_CLASS || added == ctx->model->capacity)
        return known;
    if (!name[0])
        return ESN_INVALID;
    add_output(&ctx->readout, added);
    for (int at = 0; at < ESN_NAME_BYTES && name[at]; at++)
        added_name(ctx, added)[at] = name[at];
    ctx->counters->classes++;
    return added;
}
