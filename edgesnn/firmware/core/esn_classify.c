/* The head that names a class, with the chance that it is right. */
#include <math.h>

#include "esn_core.h"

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

/* Interpolates between the frozen and the adapted fit, by the share of classes that were taught. */
static float platt_scale(const esn_context *ctx, float margin)
{
    const esn_decoding *fits = &ctx->model->decoding;
    int taught = 0;
    for (int c = 0; c < ctx->model->capacity; c++)
        taught += ctx->seen[c] != 0;
    const float frozen = fits->frozen_confidence[0] * margin + fits->frozen_confidence[1];
    const float adapted = fits->adapted_confidence[0] * margin + fits->adapted_confidence[1];
    return 1 / (1 + expf(-frozen - (adapted - frozen) * (float)taught / (float)esn_classes(ctx)));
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
    .accumulate_evidence = accumulate_evidence,
    .decide = decide,
    .pack_decision = pack_decision,
};
