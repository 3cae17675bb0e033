/* When the head decides, and on which scores: at every frame, or once a recording. */
#include "esn_core.h"

static int64_t evidence_for(const esn_context *ctx, int output)
{
    return ctx->evidence[output];
}

static int64_t recording_total(const esn_context *ctx, int output)
{
    return ctx->total[output];
}

static int64_t recent_total(const esn_context *ctx, int output)
{
    int64_t total = 0;
    for (int t = 0; t < ctx->model->decoding.typical_frames; t++)
        total += ctx->recent[t * ctx->model->capacity + output];
    return total;
}

static int64_t frame_score(const esn_context *ctx, int output)
{
    return ctx->scores[output];
}

static int64_t combined_total(const esn_context *ctx, int output)
{
    return ctx->matching->combined[output];
}

static bool match(esn_context *ctx, esn_total *network, int64_t frames)
{
    return ctx->matching && ctx->model->matching.matcher->match_newest(ctx, network, frames);
}

/* On the newest frames, whose scores sum to network(output). */
static void decide(esn_context *ctx, esn_total *network, int64_t frames, esn_decision *decision)
{
    esn_total *total = match(ctx, network, frames) ? combined_total : network;
    ctx->model->head->decide(ctx, total, ESN_ONE * esn_to_float(frames), decision);
}

bool esn_decode(esn_context *ctx, esn_decision *decision)
{
    const esn_model *model = ctx->model;
    if (model->decoding.continuous) {
        if (match(ctx, frame_score, 1))
            for (int c = 0; c < esn_classes(ctx); c++)
                ctx->scores[c] = (int32_t)combined_total(ctx, c);
        model->head->accumulate_evidence(ctx);
        model->head->decide(ctx, evidence_for, ESN_ONE, decision);
        return true;
    }
    const int64_t frames = esn_recording_frames(ctx);
    const int32_t typical = model->decoding.typical_frames;
    int32_t *recent = ctx->recent + (frames - 1) % typical * model->capacity;
    for (int c = 0; c < model->capacity; c++)
        ctx->total[c] += recent[c] = ctx->scores[c];

    /* If the recording's end is not marked, a sliding window decides instead. */
    const esn_marks marks = ctx->options.marks;
    const int32_t from = marks == ESN_UNMARKED ? typical : model->decoding.longest_frames + 1;
    if (marks == ESN_MARKED || frames < from || frames % ESN_MAX(1, typical / 4))
        return false;
    decide(ctx, recent_total, typical, decision);
    return true;
}

bool esn_decode_recording(esn_context *ctx, esn_decision *decision)
{
    const int64_t frames = esn_recording_frames(ctx);
    if (ctx->model->decoding.continuous || !frames)
        return false;
    decide(ctx, recording_total, frames, decision);
    return true;
}

/* The sliding window is used only once it is full, so `recent` needs no clearing. */
void esn_decoder_reset(esn_context *ctx)
{
    const size_t capacity = (size_t)ctx->model->capacity;
    if (ctx->model->decoding.continuous)
        memset(ctx->evidence, 0, capacity * sizeof(int32_t));
    else
        memset(ctx->total, 0, capacity * sizeof(int64_t));
}
