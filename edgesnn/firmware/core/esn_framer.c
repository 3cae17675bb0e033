/* Cuts the stream into frames. A gap is counted, and replaced by its channel's last good value. */
#include <math.h>

#include "esn_core.h"

#define LARGEST_SAMPLE 1e15f /* beyond this, a window's energy would overflow */
#define SAMPLES_PER_GAP 5    /* a frame is valid with at most one gap in this many samples */
#define FRAME_LIMIT ((float)ESN_INT8_LIMIT / ESN_SPIKE)

static void append_last_valid(esn_context *ctx)
{
    const int channels = ctx->model->channels;
    float *end = ctx->window + ctx->stream.in_window++ * channels;
    memcpy(end, ctx->last_valid, (size_t)channels * sizeof(float));
}

static void count_gap(esn_context *ctx, bool is_gap)
{
    const esn_front_end *front = &ctx->model->front_end;
    const int32_t reach = front->window + (front->stacked - 1) * front->hop;
    esn_stream *stream = &ctx->stream;
    uint8_t *byte = ctx->gap_bits + stream->next_gap_bit / 8;
    const int bit = 1 << stream->next_gap_bit % 8;
    if (stream->in_reach < reach)
        stream->in_reach++;
    else
        stream->gaps_in_reach -= (*byte & bit) != 0;
    *byte = (uint8_t)(is_gap ? *byte | bit : *byte & ~bit);
    if (++stream->next_gap_bit == reach)
        stream->next_gap_bit = 0;
    stream->gaps_in_reach += is_gap;
    stream->gaps += is_gap;
}

bool esn_frame_is_valid(const esn_context *ctx)
{
    return ctx->stream.gaps_in_reach * SAMPLES_PER_GAP <= ctx->stream.in_reach;
}

bool esn_framer_add(esn_context *ctx, const float *sample)
{
    const esn_front_end *front = &ctx->model->front_end;
    esn_stream *stream = &ctx->stream;
    bool is_gap = false;
    for (int channel = 0; channel < ctx->model->channels; channel++) {
        if (fabsf(sample[channel]) <= LARGEST_SAMPLE) /* false for NaN too */
            ctx->last_valid[channel] = sample[channel];
        else
            is_gap = true;
    }
    count_gap(ctx, is_gap);
    if (!front->windowed)
        return true;
    append_last_valid(ctx);
    return stream->in_window == front->window;
}

/* A recording shorter than a window gets one frame, from padded samples. */
bool esn_framer_pad(esn_context *ctx)
{
    if (!ctx->stream.in_window || esn_recording_frames(ctx))
        return false;
    while (ctx->stream.in_window < ctx->model->front_end.window)
        append_last_valid(ctx);
    return true;
}

/* Adds the full window's features to the stack, and moves on by a hop. */
static const float *stack_features(esn_context *ctx)
{
    const esn_front_end *front = &ctx->model->front_end;
    const int channels = ctx->model->channels;
    float *stack = ctx->stacked_features, *newest = stack + (front->stacked - 1) * front->features;
    memmove(stack, stack + front->features, (size_t)(newest - stack) * sizeof(float));
    esn_extract_features(ctx, newest);
    if (!esn_recording_frames(ctx))
        for (float *older = stack; older != newest; older += front->features)
            memcpy(older, newest, (size_t)front->features * sizeof(float));
    ctx->stream.in_window -= front->hop;
    memmove(ctx->window, ctx->window + front->hop * channels,
            (size_t)(ctx->stream.in_window * channels) * sizeof(float));
    return stack;
}

/* Counts for how many frames each channel has kept one value. `hop` is the frame's last one. */
static void watch_channels(esn_context *ctx, const float *hop)
{
    const esn_front_end *front = &ctx->model->front_end;
    const int channels = ctx->model->channels;
    ctx->stream.recently_stuck = ESN_MAX(ctx->stream.recently_stuck - 1, 0);
    for (int channel = 0; channel < channels; channel++) {
        bool is_constant = front->watched[channel];
        for (int t = 0; is_constant && t < front->hop; t++)
            is_constant = hop[t * channels + channel] == ctx->at_last_frame[channel];
        ctx->at_last_frame[channel] = hop[(front->hop - 1) * channels + channel];
        int32_t *frames = ctx->constant_for + channel;
        *frames = is_constant ? ESN_MIN(*frames + 1, front->frames_until_stuck) : 0;
        if (*frames == front->frames_until_stuck)
            ctx->stream.recently_stuck = ESN_DRIFT_PERIOD;
    }
}

/* clip((features - mean) * scale @ projection), in scratch. */
const float *esn_next_frame(esn_context *ctx)
{
    const esn_front_end *front = &ctx->model->front_end;
    const int width = ctx->model->width;
    const int before_hop = (front->window - front->hop) * ctx->model->channels;
    watch_channels(ctx, front->windowed ? ctx->window + before_hop : ctx->last_valid);
    const float *features = front->windowed ? stack_features(ctx) : ctx->last_valid;
    float *frame = ctx->front_end_scratch;
    memset(frame, 0, (size_t)width * sizeof(float));
    for (int i = 0; i < front->stacked * front->features; i++) {
        const float standard = (features[i] - front->mean[i]) * front->scale[i];
        if (front->projection)
            for (int j = 0; j < width; j++)
                frame[j] += standard * front->projection[i * width + j];
        else
            frame[i] = standard;
    }
    for (int j = 0; j < width; j++)
        frame[j] = esn_clip_float(frame[j], FRAME_LIMIT);
    return frame;
}
