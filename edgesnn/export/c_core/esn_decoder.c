/* From each frame's scores to decisions: at every frame, or once a recording. */
#include <math.h>

#include "esn_core.h"

static const esn_decoding *const decoding = &esn_model.decoding;
static int64_t frames; /* of this recording */

/* On a line between the frozen and the adapted, by the share of the classes that were shown. */
static float confidence(float margin)
{
    int shown = 0;
    for (int c = 0; c < ESN_SLOTS; c++)
        shown += esn_model.memory.seen[c] != 0;
    const float frozen = ESN_FROZEN_SLOPE * margin + ESN_FROZEN_INTERCEPT;
    const float adapted = ESN_ADAPTED_SLOPE * margin + ESN_ADAPTED_INTERCEPT;
    return 1 / (1 + expf(-frozen - (adapted - frozen) * (float)shown / (float)esn_classes()));
}

/* Decides on totals of `count` frames' scores. */
static void decide(int64_t (*total_of)(int output), int64_t count, esn_decision *decision)
{
    const float divisor = ESN_ONE * (float)count;
    if (ESN_REGRESSION) {
        for (int c = 0; c < ESN_TARGETS; c++)
            decision->values[c] =
                (float)total_of(c) / divisor * decoding->spread[c] + decoding->mean[c];
        return;
    }
    int64_t best = total_of(0), second = esn_classes() > 1 ? INT64_MIN : best;
    decision->label = 0;
    for (int c = 1; c < esn_classes(); c++) {
        const int64_t total = total_of(c);
        second = ESN_MAX(second, ESN_MIN(best, total));
        if (total > best)
            best = total, decision->label = c;
    }
    decision->margin = (float)(best - second) / divisor;
    decision->confidence = confidence(decision->margin);
}

static int64_t evidence_for(int output)
{
    return decoding->evidence[output];
}

static int64_t recording_total(int output)
{
    return decoding->total[output];
}

static int64_t recent_total(int output)
{
    int64_t total = 0;
    for (int t = 0; t < ESN_TYPICAL_FRAMES; t++)
        total += decoding->recent[t * ESN_SLOTS + output];
    return total;
}

/* The bound lets a new class catch up in a fixed time, however long the old one lasted. */
static void weigh(const int32_t *scores, int32_t *evidence)
{
    int32_t best = evidence[0];
    for (int c = 1; c < esn_classes(); c++)
        best = ESN_MAX(best, evidence[c]);
    for (int c = 0; c < esn_classes(); c++)
        evidence[c] =
            (int32_t)esn_scaled(ESN_MAX(evidence[c] - best, -ESN_BOUND), ESN_DECAY) + scores[c];
}

/* Where no end of the recording comes, a window slides instead. */
static bool slide(const int32_t *scores, int64_t age)
{
    for (int c = 0; c < ESN_SLOTS; c++)
        decoding->total[c] += scores[c];
    memcpy(decoding->recent + age % ESN_TYPICAL_FRAMES * ESN_SLOTS, scores,
           ESN_SLOTS * sizeof(int32_t));
    const int32_t from =
        esn_stream.marks == ESN_UNMARKED ? ESN_TYPICAL_FRAMES : ESN_LONGEST_FRAMES + 1;
    return esn_stream.marks != ESN_MARKED && frames >= from &&
           frames % ESN_MAX(1, ESN_TYPICAL_FRAMES / 4) == 0;
}

bool esn_decode(esn_decision *decision)
{
    const int64_t age = frames++;
    if (!ESN_CONTINUOUS) {
        if (!slide(esn_model.scores, age))
            return false;
        decide(recent_total, ESN_TYPICAL_FRAMES, decision);
        return true;
    }
    if (ESN_REGRESSION)
        esn_smooth(esn_model.scores, decoding->evidence, ESN_SLOTS,
                   (int32_t)ESN_MIN(age, ESN_HORIZON), ESN_HORIZON);
    else
        weigh(esn_model.scores, decoding->evidence);
    decide(evidence_for, 1, decision);
    return true;
}

bool esn_decode_recording(esn_decision *decision)
{
    if (ESN_CONTINUOUS || !frames)
        return false;
    decide(recording_total, frames, decision);
    return true;
}

/* A window slides only once it is full, so `recent` needs no clearing. */
void esn_decoder_reset(void)
{
    frames = 0;
    if (ESN_CONTINUOUS)
        memset(decoding->evidence, 0, ESN_SLOTS * sizeof(int32_t));
    else
        memset(decoding->total, 0, ESN_SLOTS * sizeof(int64_t));
}
