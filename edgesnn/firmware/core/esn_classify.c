/* The head that names a class, and its loss: cross-entropy on class labels. */
#include <math.h>

#include "esn_core.h"

#define LOG2_E 369 /* with ESN_VALUE_BITS */

static esn_status check_label(const esn_context *ctx, int label)
{
    return label < esn_classes(ctx) ? ESN_OK : ESN_NO_SUCH_CLASS;
}

static void one_hot(esn_context *ctx, int label, const int32_t *targets)
{
    (void)targets;
    for (int c = 0; c < ctx->model->capacity; c++)
        ctx->replay_targets[c] = (c == label) * ESN_ONE;
}

/* exp(-x). A parabola gives 2^-part within 0.3%, and a shift gives the rest. */
static int32_t exp_minus(int32_t x)
{
    const int32_t halvings = (x * LOG2_E) >> ESN_VALUE_BITS, part = halvings & (ESN_ONE - 1);
    const int32_t whole = ESN_MIN(halvings >> ESN_VALUE_BITS, 15);
    return (16384 - ((part * (10976 - ((part * 2784) >> 8))) >> 8)) >> whole;
}

static const int32_t *softmax(esn_context *ctx, const int32_t *scores)
{
    const int count = esn_classes(ctx);
    int32_t *shares = ctx->sums, best = scores[0], total = 0;
    for (int c = 1; c < count; c++)
        best = ESN_MAX(best, scores[c]);
    for (int c = 0; c < count; c++)
        total += shares[c] = exp_minus(best - scores[c]);
    for (int c = 0; c < count; c++)
        shares[c] = ((shares[c] << ESN_VALUE_BITS) + (total >> 1)) / total;
    return shares;
}

/* Each stored example restarts a series of replays, over which the learning rate falls to zero. */
static void schedule_replays(esn_context *ctx, bool was_stored)
{
    if (was_stored)
        ctx->counters->pending_replays = ctx->model->rehearsal.replays;
}

static esn_replay_choice next_replay(const esn_context *ctx)
{
    const int32_t pending = (int32_t)ctx->counters->pending_replays;
    return (esn_replay_choice){false, pending, ctx->model->rehearsal.replays};
}

static const esn_loss cross_entropy = {
    .check_label = check_label,
    .fill_targets = one_hot,
    .activation = softmax,
    .schedule_replays = schedule_replays,
    .next_replay = next_replay,
};

/* The bound lets a new class catch up in a fixed time, however long the old one lasted. */
static void accumulate_evidence(esn_context *ctx)
{
    const int classes = esn_classes(ctx);
    const int32_t bound = ctx->model->decoding.bound, decay = ctx->model->decoding.decay;
    int32_t *evidence = ctx->evidence, best = evidence[0];
    for (int c = 1; c < classes; c++)
        best = ESN_MAX(best, evidence[c]);
    for (int c = 0; c < classes; c++)
        evidence[c] =
            (int32_t)esn_scaled(ESN_MAX(evidence[c] - best, -bound), decay) + ctx->scores[c];
}

/* Interpolates between the frozen and the adapted fit, by the share of classes that were shown. */
static float platt_scale(const esn_context *ctx, float margin)
{
    const esn_decoding *fits = &ctx->model->decoding;
    int shown = 0;
    for (int c = 0; c < ctx->model->capacity; c++)
        shown += ctx->seen[c] != 0;
    const float frozen = fits->frozen_confidence[0] * margin + fits->frozen_confidence[1];
    const float adapted = fits->adapted_confidence[0] * margin + fits->adapted_confidence[1];
    return 1 / (1 + expf(-frozen - (adapted - frozen) * (float)shown / (float)esn_classes(ctx)));
}

static void decide(esn_context *ctx, esn_total *total_of, float divisor, esn_decision *decision)
{
    const int classes = esn_classes(ctx);
    int64_t best = total_of(ctx, 0), second = classes > 1 ? INT64_MIN : best;
    *decision = (esn_decision){.label = 0};
    for (int c = 1; c < classes; c++) {
        const int64_t total = total_of(ctx, c);
        second = ESN_MAX(second, ESN_MIN(best, total));
        if (total > best)
            best = total, decision->label = c;
    }
    decision->margin = esn_to_float(best - second) / divisor;
    decision->confidence = platt_scale(ctx, decision->margin);
}

static void pack_decision(const esn_decision *decision, uint8_t *out, size_t size)
{
    (void)size;
    memcpy(out, &decision->label, 2);
    memcpy(out + 2, &decision->margin, sizeof(float));
    memcpy(out + 6, &decision->confidence, sizeof(float));
}

const esn_head esn_classify = {
    .wire_code = 0,
    .follows_drift = true,
    .loss = &cross_entropy,
    .accumulate_evidence = accumulate_evidence,
    .decide = decide,
    .pack_decision = pack_decision,
};
