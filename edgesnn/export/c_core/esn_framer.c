/* Cuts the stream into frames. A gap holds its channel's last good value, and is counted. */
#include <math.h>

#include "esn_core.h"

#define LARGEST_SAMPLE 1e15f /* beyond this, a window's energy would overflow */
#define FRAME_LIMIT ((float)ESN_INT8_LIMIT / ESN_SPIKE)
#define REACH (ESN_WINDOW + (ESN_CONTEXT - 1) * ESN_HOP) /* samples that one frame depends on */
#define SAMPLE_BYTES (ESN_CHANNELS * sizeof(float))
#define FEATURE_BYTES (ESN_FEATURES * sizeof(float))

static const esn_front_end *const front = &esn_model.front_end;
static int32_t waiting;     /* samples in the window */
static int32_t until_sound; /* samples until the last gap is out of reach */
static bool framed;         /* whether this recording has had a frame */

void esn_framer_reset(void)
{
    waiting = until_sound = 0;
    framed = false;
}

static void repeat_last_valid(void)
{
    memcpy(front->window + waiting++ * ESN_CHANNELS, front->last_valid, SAMPLE_BYTES);
}

bool esn_framer_take(const float *sample)
{
    bool is_gap = false;
    for (int channel = 0; channel < ESN_CHANNELS; channel++) {
        if (fabsf(sample[channel]) <= LARGEST_SAMPLE) /* false for NaN too */
            front->last_valid[channel] = sample[channel];
        else
            is_gap = true;
    }
    esn_stream.gaps += is_gap;
    until_sound = is_gap ? REACH : ESN_MAX(until_sound - 1, 0);
    if (!ESN_ANALYSED)
        return true;
    repeat_last_valid();
    return waiting == ESN_WINDOW;
}

/* A recording shorter than a window gets one frame, from padded samples. */
bool esn_framer_pad(void)
{
    if (!ESN_ANALYSED || !waiting || framed)
        return false;
    while (waiting < ESN_WINDOW)
        repeat_last_valid();
    return true;
}

bool esn_framer_is_sound(void)
{
    return !until_sound;
}

/* Adds the full window's features to the context, and moves on by a hop. */
static const float *analyse(void)
{
    float *newest = front->context + (ESN_CONTEXT - 1) * ESN_FEATURES;
    memmove(front->context, front->context + ESN_FEATURES, (ESN_CONTEXT - 1) * FEATURE_BYTES);
    esn_measure(newest);
    if (!framed)
        for (float *older = front->context; older != newest; older += ESN_FEATURES)
            memcpy(older, newest, FEATURE_BYTES);
    framed = true;
    waiting -= ESN_HOP;
    memmove(front->window, front->window + ESN_HOP * ESN_CHANNELS, (size_t)waiting * SAMPLE_BYTES);
    return front->context;
}

/* The frame that is due: clip((features - mean) * scale @ projection), in scratch. */
const float *esn_framer_frame(void)
{
    const float *features = ESN_ANALYSED ? analyse() : front->last_valid;
    float *frame = front->scratch;
    memset(frame, 0, ESN_WIDTH * sizeof(float));
    for (int i = 0; i < ESN_CONTEXT * ESN_FEATURES; i++) {
        const float standard = (features[i] - front->mean[i]) * front->scale[i];
        if (front->projection)
            for (int j = 0; j < ESN_WIDTH; j++)
                frame[j] += standard * front->projection[i * ESN_WIDTH + j];
        else
            frame[i] = standard;
    }
    for (int j = 0; j < ESN_WIDTH; j++)
        frame[j] = esn_float_within(frame[j], FRAME_LIMIT);
    return frame;
}
