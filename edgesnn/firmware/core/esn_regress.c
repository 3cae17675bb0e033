/* The head that estimates real values, and its loss: squared error on standardised targets. */
#include "esn_core.h"

#define OLDER_RATE_DIVISOR 4

static esn_status check_label(const esn_context *ctx, int label)
{
    (void)ctx;
    return label == 0 ? ESN_OK : ESN_INVALID;
}

static void copy_targets(esn_context *ctx, int label, const int32_t *targets)
{
    (void)label;
    memcpy(ctx->replay_targets, targets, (size_t)ctx->model->targets * sizeof *targets);
}

static const int32_t *identity(esn_context *ctx, const int32_t *scores)
{
    (void)ctx;
    return scores;
}

/* A regression has to track a drifting sensor, which old readings would hold back. So each new
 * reading is replayed once, and then an older one with a lower learning rate. */
static void schedule_replays(esn_context *ctx, bool was_stored)
{
    int64_t *pending = &ctx->counters->pending_replays;
    (void)was_stored;
    *pending = ESN_MIN(*pending + 2, ctx->model->rehearsal.replays);
}

static esn_replay_choice next_replay(const esn_context *ctx)
{
    const bool is_newest = ctx->counters->pending_replays % 2 == 0;
    return (esn_replay_choice){is_newest, 1, is_newest ? 1 : OLDER_RATE_DIVISOR};
}

static const esn_loss squared_error = {
    .check_label = check_label,
    .fill_targets = copy_targets,
    .activation = identity,
    .schedule_replays = schedule_replays,
    .next_replay = next_replay,
    .stores_newest = true,
};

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
    .loss = &squared_error,
    .accumulate_evidence = accumulate_evidence,
    .decide = decide,
    .pack_decision = pack_decision,
};
