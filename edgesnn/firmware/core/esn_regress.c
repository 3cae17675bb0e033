/* The head that estimates real values, in the units of their training targets. */
#include "esn_core.h"

static void accumulate_evidence(esn_context *ctx)
{
    const int32_t horizon = ctx->model->decoding.horizon;
    const int32_t age = (int32_t)ESN_MIN(esn_recording_frames(ctx) - 1, horizon);
    esn_smooth(ctx->scores, ctx->evidence, ctx->model->targets, age, horizon);
}

static void decide(esn_context *ctx, esn_total *total_of, float divisor, esn_decision *decision)
{
    const esn_decoding *units = &ctx->model->decoding;
    for (int c = 0; c < ctx->model->targets; c++)
        ctx->values[c] =
            esn_to_float(total_of(ctx, c)) / divisor * units->spread[c] + units->mean[c];
    *decision = (esn_decision){.values = ctx->values};
}

static void pack_decision(const esn_decision *decision, uint8_t *out, size_t size)
{
    memcpy(out, decision->values, size);
}

const esn_head esn_regress = {
    .wire_code = 1,
    .accumulate_evidence = accumulate_evidence,
    .decide = decide,
    .pack_decision = pack_decision,
};
