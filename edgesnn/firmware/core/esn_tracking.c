/* Moves each class's tracked template without labels, to where the stream's examples of it lie.
 *
 * Each example is shared among the classes by the softmax of its scores. Once an episode holds most
 * classes in fair shares, each class's mean becomes its tracked template. A stream of a few classes
 * changes nothing, since its examples would be shared among classes that never occurred.
 */
#include "esn_core.h"

#define FARTHEST (6 * ESN_USUAL_DISTANCE) /* from every class, for an example to belong to one */
#define SHARPNESS 2                       /* of the softmax */
#define LONGEST_LAG (16 * ESN_ONE)        /* behind the best score */
#define FRAMES_A_STRETCH 16               /* which together say as much as one recording */
#define EPISODE 16                        /* stretches or recordings of each class, on average */
#define LONGEST_EPISODE (4 * EPISODE)
#define MOST_WEIGHT (INT32_C(1) << 23) /* which keeps the sums within 32 bits */
#define BALANCE 7                      /* in tenths; 10 is an equal weight for every class */
#define BALANCE_IF_TAUGHT 6
#define LEAST_SHARE 20 /* a class counts if it has over one part in this many of an equal weight */

static int64_t total_weight(const esn_context *ctx, int classes)
{
    int64_t total = 0;
    for (int c = 0; c < classes; c++)
        total += ctx->matching->drift_weights[c];
    return total;
}

void esn_track_newest(esn_context *ctx)
{
    const esn_matching_ram *ram = ctx->matching;
    const int classes = esn_classes(ctx), size = esn_embedding_bytes(ctx->model);
    if (!ram->matched_frames || ram->least_distance > FARTHEST * ctx->model->matching.parts)
        return;
    if (total_weight(ctx, ctx->model->capacity) >= MOST_WEIGHT)
        return; /* updates have long had to wait */
    int64_t best = INT64_MIN;
    for (int c = 0; c < classes; c++)
        best = ESN_MAX(best, ram->combined[c]);
    for (int c = 0; c < classes; c++) {
        const int64_t lag = SHARPNESS * (best - ram->combined[c]) / ram->matched_frames;
        ctx->sums[c] = (int32_t)-ESN_MIN(lag, LONGEST_LAG);
    }
    const int32_t *shares = esn_softmax(ctx, ctx->sums);
    for (int c = 0; c < classes; c++) {
        /* Unsigned, so that whatever sums a pushed state holds can only wrap around. */
        uint32_t *sums = (uint32_t *)ram->drift_sums + c * size;
        ram->drift_weights[c] += shares[c];
        for (int at = 0; shares[c] && at < size; at++)
            sums[at] += (uint32_t)(shares[c] * ram->embedding[at]);
    }
}

void esn_restart_tracking(esn_context *ctx)
{
    const size_t bytes = (size_t)ctx->model->capacity * sizeof(int32_t);
    memset(ctx->matching->drift_sums, 0, bytes * (size_t)esn_embedding_bytes(ctx->model));
    memset(ctx->matching->drift_weights, 0, bytes);
}

static bool is_balanced(const esn_context *ctx, int64_t total)
{
    const int classes = esn_classes(ctx);
    int64_t fair = 0;
    int needed = BALANCE_IF_TAUGHT;
    for (int c = 0; c < classes; c++) {
        fair += ESN_MIN((int64_t)ctx->matching->drift_weights[c] * classes, total);
        if (!ctx->matching->template_sizes[c][ESN_CURRENT])
            needed = BALANCE;
    }
    return 10 * fair >= needed * total * classes;
}

static void move_to_mean(esn_context *ctx, int label)
{
    const int size = esn_embedding_bytes(ctx->model);
    const int32_t *sums = ctx->matching->drift_sums + label * size;
    const int32_t weight = ctx->matching->drift_weights[label];
    int8_t *tracked = esn_template(ctx, label, ESN_TRACKED);
    for (int at = 0; at < size; at++) {
        const int64_t mean = esn_floored_mean((int64_t)sums[at] + weight / 2, weight);
        tracked[at] = (int8_t)esn_clip_wide(mean, ESN_INT8_LIMIT);
    }
    ctx->matching->template_sizes[label][ESN_TRACKED] = 1;
}

/* At the stream's end, a much shorter episode will do. */
void esn_update_tracked(esn_context *ctx, bool is_last)
{
    const esn_model *model = ctx->model;
    const esn_matching_ram *ram = ctx->matching;
    const int classes = esn_classes(ctx);
    const int64_t total = total_weight(ctx, classes);
    const int64_t unit = ESN_ONE * (model->decoding.continuous ? FRAMES_A_STRETCH : 1) * classes;
    if (total < ESN_MIN(unit * (is_last ? 1 : EPISODE), MOST_WEIGHT / 2))
        return;
    if (is_balanced(ctx, total)) {
        for (int c = 0; c < classes; c++)
            if ((int64_t)ram->drift_weights[c] * classes * LEAST_SHARE > total)
                move_to_mean(ctx, c);
        esn_restart_tracking(ctx);
    } else if (total >= ESN_MIN(unit * LONGEST_EPISODE, MOST_WEIGHT)) {
        /* The older part of the episode counts for less. */
        for (int at = 0; at < model->capacity * esn_embedding_bytes(model); at++)
            ram->drift_sums[at] >>= 1;
        for (int c = 0; c < model->capacity; c++)
            ram->drift_weights[c] >>= 1;
    }
}
