/* Rehearsal: TESS on stored examples and anchors, one class after another in turn.
 *
 * For classes, the learning rate falls with the number of replays that is left. Real-valued targets
 * have to track a drifting sensor, which old examples would hold back. So each new one is replayed
 * once, and then an older one at a lower rate.
 */
#include "esn_core.h"

#define FULL 256
#define LEAST_JITTER 77 /* of the full amount, before any class has been taught */
#define OLDER_DIVISOR 4 /* of the learning rate */
#define JITTER_BITS 12
#define PROGRESS_PERIOD 16 /* replays */

/* Chooses the noise that is added to every frame of one replay. */
static void sample_noise(esn_context *ctx, int32_t jitter)
{
    const esn_rehearsal *rehearsal = &ctx->model->rehearsal;
    const int width = ctx->model->width;
    const int32_t start = esn_random_below(ctx, rehearsal->noise_length - width);
    const int32_t strength = (2 * esn_random_below(ctx, 2) - 1) * jitter;
    const int16_t *noise = rehearsal->noise + start;
    for (int j = 0; j < width; j++) {
        const int32_t spread = esn_rounded(rehearsal->jitter[j] * strength, 8);
        ctx->replay_noise[j] = (int16_t)esn_rounded(noise[j] * spread, JITTER_BITS);
    }
}

/* The example's rows are stretched over all the steps. */
static void run_step(esn_context *ctx, const int8_t *example, int step)
{
    const esn_model *model = ctx->model;
    const int width = model->width;
    const int8_t *frame = example + step * model->rehearsal.rows / model->rehearsal.steps * width;
    for (int j = 0; j < width; j++)
        ctx->frames[j] = (int8_t)esn_clip(frame[j] + ctx->replay_noise[j], ESN_INT8_LIMIT);
    esn_forward(ctx, ESN_REPLAY);
}

/* Runs an example without noise or learning, and sums the scores of the steps that would teach. */
void esn_sum_scores(esn_context *ctx, const int8_t *example, int64_t *sums)
{
    const esn_model *model = ctx->model;
    memset(ctx->replay_noise, 0, (size_t)model->width * sizeof(int16_t));
    memset(sums, 0, (size_t)model->capacity * sizeof *sums);
    esn_reset_state(ctx, ESN_REPLAY);
    for (int step = 0; step < model->rehearsal.steps; step++) {
        run_step(ctx, example, step);
        if (step >= model->rehearsal.warm_up)
            for (int c = 0; c < model->capacity; c++)
                sums[c] += ctx->scores[c];
    }
}

static void replay(esn_context *ctx, const int8_t *example, int label, const int32_t *targets,
                   int32_t numerator, int32_t denominator)
{
    const esn_model *model = ctx->model;
    const int block = model->rule.block, steps = model->rehearsal.steps;
    esn_reset_state(ctx, ESN_REPLAY);
    for (int c = 0; c < model->capacity; c++)
        ctx->replay_targets[c] = ESN_NO_TARGET;
    for (int step = 0; step < steps; step++) {
        const int row = step % block;
        if (step == model->rehearsal.warm_up)
            for (int c = 0; c < model->capacity; c++)
                ctx->replay_targets[c] = model->targets ? targets[c] : (c == label) * ESN_ONE;
        run_step(ctx, example, step);
        esn_accumulate_update(ctx, row, step);
        if (step >= model->rehearsal.warm_up && (row == block - 1 || step == steps - 1))
            esn_apply_updates(ctx, row + 1, numerator, denominator);
    }
}

/* Replays one of the group's anchors or examples, if it has any. */
static void replay_group(esn_context *ctx, int group, int32_t jitter)
{
    const esn_model *model = ctx->model;
    const esn_rehearsal *rehearsal = &model->rehearsal;
    const int32_t filled = ctx->filled[group], pending = (int32_t)ctx->counters->pending_replays;
    const bool is_newest = model->targets && pending % 2 == 0;
    const int8_t *frames = ctx->examples;
    const int32_t *targets = ctx->example_targets;
    int32_t index = ESN_NEWEST;
    if (group < model->outputs && !is_newest &&
        (!filled || esn_random_below(ctx, FULL) < rehearsal->anchor_share)) {
        frames = rehearsal->anchor_frames, targets = rehearsal->anchor_targets;
        index = group * rehearsal->anchors + esn_random_below(ctx, rehearsal->anchors);
    } else if (!filled) {
        return;
    } else if (!is_newest) {
        index = group * rehearsal->examples + esn_random_below(ctx, filled);
    }
    sample_noise(ctx, filled ? jitter : FULL);
    frames += index * esn_example_bytes(model);
    if (model->targets)
        replay(ctx, frames, 0, targets + index * model->targets, 1, is_newest ? 1 : OLDER_DIVISOR);
    else
        replay(ctx, frames, group, NULL, pending, rehearsal->replays);
}

/* Makes up to `most` of the pending replays. */
void esn_rehearse(esn_context *ctx, int32_t most)
{
    esn_counters *counters = ctx->counters;
    const int groups = ESN_MIN(ctx->model->rehearsal.groups, esn_classes(ctx));
    /* Jitter enlarges a class's region at the cost of the others. So classes with examples get
     * less of it while few have any, and those with only anchors always get the full amount. */
    const int32_t jitter =
        LEAST_JITTER + (FULL - LEAST_JITTER) * esn_groups_with_examples(ctx) / groups;
    for (; most && counters->pending_replays; most--) {
        replay_group(ctx, (int)(counters->replayed % groups), jitter);
        if (counters->replayed % PROGRESS_PERIOD == 0)
            esn_report_progress(ctx);
        counters->pending_replays--;
        counters->replayed++;
    }
}
