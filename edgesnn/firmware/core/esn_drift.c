/* Follows a sensor's offset and gain without labels, where that is safe.
 *
 * A stream's mean says little about the sensor while one class dominates it. So unlabelled frames
 * are averaged in episodes, and an episode moves the offset from its base (its value when the
 * episode began) only as far as the model's decisions are balanced over the classes. Frames of
 * a sensor at rest are left out, and a stuck channel ends the episode.
 *
 * A model with prototypes keeps its offset, and gives the same episodes to esn_tracking.c.
 */
#include "esn_core.h"

#define NO_TRUST 0.5f /* balance: how much of an even share of votes the classes have */
#define FULL_TRUST 0.7f
#define TOLERANCE 0.02f        /* of balance, within which it counts as the episode's best */
#define CALIBRATION_NOISE 0.5f /* a short calibration's means may be this far off with no drift */
#define LEAST_FRAMES_PER_CLASS 16
#define SUSPECT_FRAMES 4 /* for which a channel is constant before an update waits for it */

enum { FRAMES, BEST_BALANCE }; /* in ctx->drift_progress */

static bool is_rest(const esn_context *ctx, const float *frame)
{
    const esn_loudness *loudness = &ctx->model->loudness;
    float level = 0;
    for (int j = 0; j < ctx->model->width; j++)
        level += (frame[j] - ctx->offset[j]) * loudness->weights[j];
    return level < loudness->least - ctx->stream.loudness_allowance;
}

bool esn_drift_observe(esn_context *ctx, const float *frame, int label)
{
    if (label >= 0) /* labels move the class means that drift is measured against */
        esn_drift_restart(ctx);
    if (label >= 0 || !ctx->stream.last_frame_is_valid)
        return ctx->stream.recording_votes = false;
    if (is_rest(ctx, frame)) /* which at its end does not cost a recording its vote */
        return false;
    if (!ctx->matching) {
        for (int j = 0; j < ctx->model->width; j++)
            ctx->drift_total[j] += frame[j];
        ctx->drift_progress[FRAMES]++;
    }
    return ctx->stream.recording_votes = true;
}

void esn_drift_vote(esn_context *ctx, const esn_decision *decision)
{
    if (ctx->matching)
        ctx->model->matching.matcher->track_newest(ctx);
    else
        ctx->drift_votes[decision->label]++;
}

void esn_drift_restart(esn_context *ctx)
{
    ctx->stream.loudness_allowance = 0;
    if (ctx->matching) {
        ctx->model->matching.matcher->restart_tracking(ctx);
        return;
    }
    memcpy(ctx->drift_base, ctx->offset, (size_t)ctx->model->width * sizeof(float));
    memset(ctx->drift_total, 0, (size_t)ctx->model->width * sizeof(float));
    memset(ctx->drift_votes, 0, (size_t)ctx->model->capacity * sizeof(float));
    ctx->drift_progress[FRAMES] = ctx->drift_progress[BEST_BALANCE] = 0;
}

/* Of input j: from the user's examples where there are any, else from anchors. */
static float class_mean(const esn_context *ctx, int label, int j)
{
    const esn_model *model = ctx->model;
    const esn_rehearsal *sizes = &model->rehearsal;
    const int32_t filled = ctx->filled[label], start = label * esn_example_bytes(model);
    if (!filled && label >= model->outputs)
        return 0;
    const int8_t *frames = filled ? ctx->examples + start * sizes->examples
                                  : sizes->anchor_frames + start * sizes->anchors;
    const int32_t rows = (filled ? filled : sizes->anchors) * sizes->rows;
    int32_t sum = 0;
    for (int32_t row = 0; row < rows; row++)
        sum += frames[row * model->width + j];
    return (float)sum / (float)(rows * ESN_SPIKE);
}

static void move_offset(esn_context *ctx)
{
    const esn_model *model = ctx->model;
    const int classes = esn_classes(ctx);
    const float frames = ctx->drift_progress[FRAMES], even = 1 / (float)classes;
    float votes = 0, balance = 0;
    for (int c = 0; c < classes; c++)
        votes += ctx->drift_votes[c];
    if (frames < (float)(LEAST_FRAMES_PER_CLASS * classes) || votes == 0)
        return;
    for (int c = 0; c < classes; c++)
        balance += ESN_MIN(ctx->drift_votes[c] / votes, even);

    /* Only the episode's best balance counts, or a long-lasting class would bias the mean. */
    const float best = ctx->drift_progress[BEST_BALANCE];
    if (balance > NO_TRUST && balance >= best - TOLERANCE) {
        const float trust = ESN_MIN(1, (balance - NO_TRUST) / (FULL_TRUST - NO_TRUST));
        const bool is_calibrated = esn_groups_with_examples(ctx) > 0;
        ctx->drift_progress[BEST_BALANCE] = ESN_MAX(balance, best);
        for (int j = 0; j < model->width; j++) {
            float change = ctx->drift_total[j] / frames - ctx->drift_base[j];
            /* The true mix of classes lies between an even one and the one that was decided. */
            for (int c = 0; c < classes; c++)
                change -= (ctx->drift_votes[c] / votes + 3 * even) / 4 * class_mean(ctx, c, j);
            if (is_calibrated)
                change -= esn_clip_float(change, CALIBRATION_NOISE);
            ctx->offset[j] = ctx->drift_base[j] + trust * change;
        }
    }
    const float frames_in_30_s = 30 * model->rate_hz / (float)model->front_end.hop;
    if (frames >= ESN_MAX(frames_in_30_s, 256) * (float)classes)
        esn_drift_restart(ctx);
}

static float quietest_class(const esn_context *ctx)
{
    float quietest = 0;
    for (int c = 0; c < esn_classes(ctx); c++) {
        float level = 0;
        for (int j = 0; j < ctx->model->width; j++)
            level += class_mean(ctx, c, j) * ctx->model->loudness.weights[j];
        quietest = c ? ESN_MIN(quietest, level) : level;
    }
    return quietest;
}

static bool has_constant_channel(const esn_context *ctx)
{
    for (int channel = 0; channel < ctx->model->channels; channel++)
        if (ctx->constant_for[channel] >= SUSPECT_FRAMES)
            return true;
    return false;
}

/* Waits while a channel is constant, so a stuck one's frames never take effect. After the last
 * update, it could not show that it is not stuck. */
void esn_drift_update(esn_context *ctx, bool is_last)
{
    const esn_loudness *loudness = &ctx->model->loudness;
    const bool waits = has_constant_channel(ctx);
    if (ctx->stream.recently_stuck || (waits && is_last))
        esn_drift_restart(ctx);
    else if (!waits && ctx->matching)
        ctx->model->matching.matcher->update_tracked(ctx, is_last);
    else if (!waits)
        move_offset(ctx);
    if (loudness->margin > 0) /* the user's own classes may be quieter than the anchors' */
        ctx->stream.loudness_allowance = loudness->least + loudness->margin - quietest_class(ctx);
}
