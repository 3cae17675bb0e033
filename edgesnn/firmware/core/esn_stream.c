/* Samples in, decisions out, and learning on the way. A frame is decided on, then learned. */
#include <math.h>

#include "esn_core.h"

static bool learns(const esn_context *ctx)
{
    return ctx->options.learn != ESN_LEARN_NONE;
}

static bool follows_drift(const esn_context *ctx)
{
    return learns(ctx) && ctx->model->follows_drift;
}

/* NULL unless the stream learns, and its model has prototypes. */
static const esn_matcher *lessons(const esn_context *ctx)
{
    return learns(ctx) ? ctx->model->matching.matcher : NULL;
}

static int32_t quantize_target(const esn_decoding *units, const float *targets, int c)
{
    const float standard = (targets[c] - units->mean[c]) / units->spread[c];
    if (!isfinite(standard))
        return ESN_NO_TARGET;
    return (int32_t)lrintf(esn_clip_float(standard * ESN_ONE, ESN_VALUE_LIMIT));
}

/* Keeps the label until the next frame, so that a sparse one is not lost. */
static void note_label(esn_context *ctx, int label, const float *targets)
{
    const esn_model *model = ctx->model;
    if (label < 0 || !learns(ctx) || esn_check_label(ctx, label))
        return;
    int missing = 0;
    for (int c = 0; c < model->targets; c++)
        missing += quantize_target(&model->decoding, targets, c) == ESN_NO_TARGET;
    if (missing && missing == model->targets)
        return;
    ctx->stream.pending_label = label;
    for (int c = 0; c < model->targets; c++)
        ctx->pending_targets[c] = quantize_target(&model->decoding, targets, c);
}

static int take_label(esn_context *ctx)
{
    const int label = ctx->stream.pending_label;
    ctx->stream.pending_label = ESN_NO_LABEL;
    return label;
}

static void report(esn_context *ctx, const esn_decision *decision, bool votes)
{
    if (votes)
        esn_drift_vote(ctx, decision);
    if (ctx->options.on_decision)
        ctx->options.on_decision(ctx->options.user, decision);
}

static void quantize_input(esn_context *ctx, const float *frame)
{
    for (int j = 0; j < ctx->model->width; j++) {
        const float scaled = (frame[j] - ctx->offset[j]) * ESN_SPIKE;
        ctx->frames[j] = (int8_t)lrintf(esn_clip_float(scaled, ESN_INT8_LIMIT));
    }
}

/* Runs the frame in ctx->frames. Its decision `votes` if drift tracking has counted the frame. */
static void run_frame(esn_context *ctx, int label, bool votes)
{
    esn_decision decision;
    if (learns(ctx) || (ctx->matching && !ctx->model->decoding.continuous))
        esn_add_to_history(ctx);
    esn_forward(ctx, ESN_LIVE);
    ctx->stream.clock++;
    if (esn_decode(ctx, &decision))
        report(ctx, &decision, votes);
    if (!learns(ctx))
        return;
    esn_label_newest(ctx, label);
    if (ctx->counters->pending_replays && ctx->stream.clock % ctx->model->rule.block == 0)
        esn_rehearse(ctx, ctx->model->rehearsal.replays_per_block);
    if (lessons(ctx) && ctx->stream.clock % ctx->model->matching.period == 0)
        lessons(ctx)->end_period(ctx);
}

void esn_open(esn_context *ctx, const esn_options *options)
{
    ctx->options = *options;
    esn_reset(ctx);
}

void esn_sample(esn_context *ctx, const float *sample, int label, const float *targets)
{
    esn_stream *stream = &ctx->stream;
    stream->samples++;
    note_label(ctx, label, targets);
    if (!esn_framer_add(ctx, sample))
        return;
    const float *frame = esn_next_frame(ctx);
    const bool is_valid = stream->last_frame_is_valid = esn_frame_is_valid(ctx);
    const bool tracks = follows_drift(ctx) && label != ESN_INFER_ONLY;
    const int taken = take_label(ctx), frame_label = is_valid ? taken : ESN_NO_LABEL;
    quantize_input(ctx, frame);
    run_frame(ctx, frame_label, tracks && esn_drift_observe(ctx, frame, frame_label));
    if (tracks && stream->clock % ESN_DRIFT_PERIOD == 0)
        esn_drift_update(ctx, false);
}

void esn_frame(esn_context *ctx, const int8_t *frame, int label, const float *targets)
{
    ctx->stream.samples++;
    note_label(ctx, label, targets);
    for (int j = 0; j < ctx->model->width; j++)
        ctx->frames[j] = ESN_MAX(frame[j], -ESN_INT8_LIMIT);
    run_frame(ctx, take_label(ctx), false);
}

void esn_end_recording(esn_context *ctx)
{
    esn_stream *stream = &ctx->stream;
    esn_decision decision;
    const int last_label = take_label(ctx);
    if (esn_framer_pad(ctx)) {
        quantize_input(ctx, esn_next_frame(ctx));
        run_frame(ctx, ESN_NO_LABEL, false);
        stream->last_frame_is_valid = esn_frame_is_valid(ctx);
    }
    if (esn_decode_recording(ctx, &decision))
        report(ctx, &decision, stream->recording_votes);
    if (learns(ctx))
        esn_examples_end_recording(ctx, stream->last_frame_is_valid ? last_label : ESN_NO_LABEL);
    if (lessons(ctx))
        lessons(ctx)->update_templates(ctx);
    esn_decoder_reset(ctx);
    esn_reset_state(ctx, ESN_LIVE);
    stream->recording_start = stream->clock;
    stream->in_window = stream->in_reach = stream->gaps_in_reach = 0;
    stream->recording_votes = false;
}

esn_status esn_label_past(esn_context *ctx, int label, uint32_t begins, uint32_t ends)
{
    const esn_model *model = ctx->model;
    const uint32_t reach = (uint32_t)model->rehearsal.look_back * (uint32_t)model->front_end.hop;
    if (label < 0 || label >= esn_classes(ctx))
        return ESN_NO_SUCH_CLASS;
    if (model->targets || !learns(ctx) || ends >= begins || begins > reach)
        return ESN_INVALID; /* the first, because a late label brings no targets */
    esn_label_history(ctx, label, begins, ends);
    if (lessons(ctx))
        lessons(ctx)->update_templates(ctx);
    if (follows_drift(ctx))
        esn_drift_restart(ctx);
    return ESN_OK;
}

void esn_consolidate(esn_context *ctx)
{
    if (learns(ctx)) {
        esn_close_segment(ctx, &ctx->stream.live);
        esn_rehearse(ctx, ctx->model->rehearsal.replays);
    }
    if (lessons(ctx))
        lessons(ctx)->consolidate(ctx);
    if (follows_drift(ctx))
        esn_drift_update(ctx, true);
}
