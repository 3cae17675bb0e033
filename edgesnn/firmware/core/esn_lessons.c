/* A lesson is the examples from a first label until the labels pause. It checks itself at its end.
 *
 * Its templates take effect within a period. At its end:
 *
 * 1. Where it contradicts an earlier lesson, the earlier one is forgotten.
 * 2. It is refused if the model is now worse on its examples, or on a class that it did not show.
 * 3. Its replays begin. Once they are made, they are undone if the network harms a class.
 */
#include "esn_core.h"

#define LONGEST_LESSON 256 /* periods */
#define LONGEST_PAUSE 8
#define WHOLE 840                   /* a recall of 1, which any number of probes divides */
#define CLASS_TOLERANCE (WHOLE / 4) /* so that one probe does not decide */
#define MEAN_TOLERANCE (WHOLE / 16)

enum { AGE, PAUSE, IS_REPLAYING }; /* in lesson_progress; the first two are in periods */
enum { NOW, WITHOUT_NETWORK, BEFORE, RECALLS }; /* a class's recalls: BEFORE the lesson, too */

static bool is_shown(const esn_context *ctx, int label)
{
    for (int slot = 0; slot < ctx->model->rehearsal.examples; slot++)
        if (esn_fresh_marks(ctx, label)[slot])
            return true;
    return false;
}

/* Those of this lesson, or those of earlier ones. */
static void keep_examples(esn_context *ctx, int label, bool fresh)
{
    const esn_rehearsal *sizes = &ctx->model->rehearsal;
    int8_t *marks = esn_fresh_marks(ctx, label);
    int kept = 0;
    for (int slot = 0; slot < ctx->filled[label]; slot++)
        if ((marks[slot] != 0) == fresh)
            memmove(esn_example(ctx, label, kept++), esn_example(ctx, label, slot),
                    (size_t)esn_example_bytes(ctx->model));
    for (int slot = 0; slot < sizes->examples; slot++)
        marks[slot] = fresh && slot < kept;
    ctx->filled[label] = ctx->seen[label] = kept;
    /* Their slots have moved. */
    memset(ctx->recent_examples, 0, (size_t)sizes->recent_examples * 2 * sizeof(uint32_t));
}

static int64_t probe_total(const esn_context *ctx, int output)
{
    return ctx->matching->probe_sums[output];
}

static int64_t no_total(const esn_context *ctx, int output)
{
    (void)ctx, (void)output;
    return 0;
}

static bool wins(esn_context *ctx, int label, esn_total *network)
{
    const int64_t *combined = ctx->matching->combined;
    int best = 0;
    esn_combine(ctx, network, ctx->model->rehearsal.steps - ctx->model->rehearsal.warm_up);
    for (int c = 1; c < esn_classes(ctx); c++)
        if (combined[c] > combined[best])
            best = c;
    return best == label;
}

/* On a few examples from the lesson if it shows the class, or else from earlier ones, or else on
 * anchors. They are in parts of WHOLE. */
static void find_recalls(esn_context *ctx, int label, int16_t recalls[RECALLS])
{
    const esn_model *model = ctx->model;
    const bool only_fresh = is_shown(ctx, label);
    const int stored = esn_count_examples(ctx, label, only_fresh);
    const bool uses_anchors = !stored && label < model->outputs;
    const int count = uses_anchors ? model->rehearsal.anchors : stored;
    /* An anchor is a mean, and so nearer to its class than an example is. */
    const int32_t noise = uses_anchors * ESN_USUAL_DISTANCE * model->matching.parts;
    const int probes = ESN_MIN(count, ESN_PROBES);
    memset(recalls, 0, RECALLS * sizeof *recalls);
    for (int probe = 0; probe < probes; probe++) {
        const int n = probe * count / probes, share = WHOLE / probes;
        const int8_t *example =
            uses_anchors
                ? model->rehearsal.anchor_frames + (label * count + n) * esn_example_bytes(model)
                : esn_nth_example(ctx, label, n, only_fresh);
        esn_sum_scores(ctx, example, ctx->matching->probe_sums);
        esn_find_distances(ctx, example, noise);
        esn_find_similarities(ctx, ESN_CURRENT, noise);
        recalls[NOW] += wins(ctx, label, probe_total) * share;
        recalls[WITHOUT_NETWORK] += wins(ctx, label, no_total) * share;
        esn_find_similarities(ctx, ESN_EARLIER, noise);
        recalls[BEFORE] += wins(ctx, label, probe_total) * share;
    }
    esn_report_progress(ctx);
}

/* The class that earlier lessons put where this lesson puts `label`, or ESN_NO_LABEL. */
static int find_rival(esn_context *ctx, int label)
{
    const esn_matching_ram *ram = ctx->matching;
    const int count = esn_count_examples(ctx, label, true);
    esn_embed_mean(ctx, label, true, ram->embedding);
    const int32_t own = ram->template_sizes[label][ESN_EARLIER]
                            ? esn_to_template(ctx, label, ESN_EARLIER, ESN_FAR)
                            : ESN_USUAL_DISTANCE * ctx->model->matching.parts;
    int32_t least = (own + 1) / 2;
    int rival = ESN_NO_LABEL;
    for (int c = 0; c < ctx->model->capacity; c++) {
        /* A short correction is near the class that it corrects, and is no contradiction. */
        const int32_t size = ram->template_sizes[c][ESN_EARLIER];
        if (!size || size > 2 * count)
            continue;
        const int32_t distance = esn_to_template(ctx, c, ESN_EARLIER, least);
        if (distance < least)
            least = distance, rival = c;
    }
    esn_report_progress(ctx);
    return rival;
}

static void forget_contradicted(esn_context *ctx)
{
    const int capacity = ctx->model->capacity;
    int8_t *contradicted = ctx->matching->contradicted;
    bool any = false;
    memset(contradicted, 0, (size_t)capacity);
    for (int c = 0; c < capacity; c++) {
        const int rival = is_shown(ctx, c) ? find_rival(ctx, c) : ESN_NO_LABEL;
        if (rival >= 0)
            contradicted[c] = contradicted[rival] = 1, any = true;
    }
    for (int c = 0; c < capacity; c++) {
        if (!contradicted[c])
            continue;
        ctx->matching->lesson_findings[c][ESN_CONTRADICTED]++;
        keep_examples(ctx, c, true);
        esn_forget_template(ctx, c, ESN_EARLIER);
        esn_update_template(ctx, c);
        esn_report_progress(ctx);
    }
    if (!any)
        return;
    for (int c = 0; c < capacity; c++)
        esn_forget_template(ctx, c, ESN_TRACKED);
    esn_load_pretrained_weights(ctx);
}

/* Counts a refusal for each class that the lesson harms. Returns whether there is one. */
static bool find_harm(esn_context *ctx)
{
    const esn_matching_ram *ram = ctx->matching;
    int32_t shown = 0, shown_change = 0;
    for (int c = 0; c < esn_classes(ctx); c++) {
        find_recalls(ctx, c, ram->recalls[c]);
        if (is_shown(ctx, c))
            shown++, shown_change += ram->recalls[c][NOW] - ram->recalls[c][BEFORE];
    }
    const bool is_worse = shown_change < -MEAN_TOLERANCE * shown;
    bool any = false;
    for (int c = 0; c < esn_classes(ctx); c++) {
        const int change = ram->recalls[c][NOW] - ram->recalls[c][BEFORE];
        if (is_shown(ctx, c) ? is_worse && change < 0 : change < -CLASS_TOLERANCE)
            ram->lesson_findings[c][ESN_REFUSED]++, any = true;
    }
    return any;
}

static void refuse(esn_context *ctx)
{
    for (int c = 0; c < esn_classes(ctx); c++)
        if (is_shown(ctx, c))
            keep_examples(ctx, c, false);
    esn_copy_templates(ctx, ESN_EARLIER, ESN_CURRENT);
}

/* For each class taught, or only for each one shown if the lesson has no class that is new. */
static void schedule_replays(esn_context *ctx)
{
    int64_t count = 0;
    bool has_new = false;
    for (int c = 0; c < esn_classes(ctx); c++) {
        count += is_shown(ctx, c);
        has_new |= is_shown(ctx, c) && ctx->matching->template_sizes[c][ESN_EARLIER] <= 0;
    }
    if (has_new)
        count = esn_groups_with_examples(ctx);
    ctx->counters->pending_replays = ctx->model->rehearsal.replays * count / esn_classes(ctx);
    ctx->matching->lesson_progress[IS_REPLAYING] = 1;
}

static void accept(esn_context *ctx)
{
    const esn_matching_ram *ram = ctx->matching;
    const int classes = esn_classes(ctx);
    schedule_replays(ctx);
    esn_copy_templates(ctx, ESN_CURRENT, ESN_EARLIER);
    for (int c = 0; c < classes; c++)
        if (is_shown(ctx, c))
            esn_forget_template(ctx, c, ESN_TRACKED);
    for (int c = 0; c < classes; c++) {
        if (!is_shown(ctx, c) || 2 * ram->recalls[c][NOW] >= WHOLE)
            continue;
        /* Replays may yet mend a class that only the network gets wrong. */
        find_recalls(ctx, c, ram->recalls[c]);
        ram->lesson_findings[c][ESN_NOT_LEARNED] += 2 * ram->recalls[c][WITHOUT_NETWORK] < WHOLE;
    }
}

static void end_lesson(esn_context *ctx)
{
    const esn_matching_ram *ram = ctx->matching;
    forget_contradicted(ctx);
    if (find_harm(ctx))
        refuse(ctx);
    else
        accept(ctx);
    memset(ram->lesson_fresh, 0, (size_t)(ctx->model->capacity * ctx->model->rehearsal.examples));
    ram->lesson_progress[AGE] = ram->lesson_progress[PAUSE] = 0;
}

static void check_finished_replays(esn_context *ctx)
{
    const esn_matching_ram *ram = ctx->matching;
    if (!ram->lesson_progress[IS_REPLAYING] || ctx->counters->pending_replays)
        return;
    ram->lesson_progress[IS_REPLAYING] = 0;
    bool any = false;
    for (int c = 0; c < esn_classes(ctx); c++) {
        find_recalls(ctx, c, ram->recalls[c]);
        if (ram->recalls[c][NOW] - ram->recalls[c][WITHOUT_NETWORK] < -2 * CLASS_TOLERANCE)
            ram->lesson_findings[c][ESN_REPLAYS_UNDONE]++, any = true;
    }
    if (any)
        esn_load_pretrained_weights(ctx);
}

static void update_templates(esn_context *ctx)
{
    int32_t *progress = ctx->matching->lesson_progress;
    for (int c = 0; c < ctx->model->capacity; c++) {
        if (!ctx->matching->lesson_stale[c])
            continue;
        esn_update_template(ctx, c);
        ctx->matching->lesson_stale[c] = 0;
        progress[PAUSE] = 0;
        progress[AGE] = ESN_MAX(progress[AGE], 1);
    }
}

static void end_period(esn_context *ctx)
{
    int32_t *progress = ctx->matching->lesson_progress;
    check_finished_replays(ctx);
    update_templates(ctx);
    if (!progress[AGE])
        return;
    progress[AGE]++, progress[PAUSE]++;
    if (progress[AGE] > LONGEST_LESSON || progress[PAUSE] > LONGEST_PAUSE)
        end_lesson(ctx);
}

static void consolidate(esn_context *ctx)
{
    check_finished_replays(ctx);
    update_templates(ctx);
    if (!ctx->matching->lesson_progress[AGE])
        return;
    end_lesson(ctx);
    esn_rehearse(ctx, ctx->model->rehearsal.replays);
    check_finished_replays(ctx);
}

const esn_matcher esn_lessons = {
    .match_newest = esn_match_newest,
    .update_templates = update_templates,
    .end_period = end_period,
    .consolidate = consolidate,
    .track_newest = esn_track_newest,
    .restart_tracking = esn_restart_tracking,
    .update_tracked = esn_update_tracked,
};
