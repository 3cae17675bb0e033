/* Scores an example by its distance from each class's prototypes and from its template.
 *
 * Prototypes come from pretraining. A class's template is the embedding of the mean of the user's
 * stored examples, so it takes effect without any replay. Its tracked template comes from streams
 * without labels. For a class c:
 *
 *     d[c]     = min(1.3 min_k |x - prototype[c, k]|^2, |x - template[c]|^2, |x - tracked[c]|^2)
 *     score[c] = network's score[c] / 2 - 9 ln(d[c] + ESN_USUAL_DISTANCE / 2) + prior[c]
 */
#include "esn_core.h"

#define PROTOTYPE_FACTOR 21  /* in 16ths: another person's class counts for less than the user's */
#define DISTANCE_WEIGHT 1597 /* 9 ln 2, in 256ths */
#define PRIOR_WEIGHT 71      /* 0.4 ln 2 */

/* weight * log2(x), with ESN_VALUE_BITS. Between powers of two, a parabola gives it within 0.02. */
static int32_t weighted_log(int32_t x, int32_t weight)
{
    int32_t whole = 8;
    for (; x >= 512; x >>= 1)
        whole++;
    for (; x < 256; x <<= 1)
        whole--;
    const int32_t part = x - 256;
    return (whole * 256 + part + (part * (256 - part) * 89 >> 16)) * weight >> 8;
}

static int32_t similarity(const esn_matching *matching, int32_t distance)
{
    return -weighted_log(distance + ESN_USUAL_DISTANCE / 2 * matching->parts, DISTANCE_WEIGHT);
}

int32_t esn_to_template(const esn_context *ctx, int label, esn_version version, int32_t limit)
{
    return esn_least_distance(&ctx->model->matching, ctx->matching->embedding,
                              esn_template(ctx, label, version), 1, limit);
}

/* From the nearest of the class's prototypes. */
static int32_t to_prototypes(const esn_context *ctx, int label, int32_t noise)
{
    const esn_matching *matching = &ctx->model->matching;
    const int count = matching->prototypes_per_class;
    const int8_t *first = matching->prototypes + label * count * esn_embedding_bytes(ctx->model);
    const int8_t *embedding = ctx->matching->embedding;
    const int32_t least = esn_least_distance(matching, embedding, first, count, ESN_FAR);
    return (least + noise) * PROTOTYPE_FACTOR >> 4;
}

/* The lesser of `nearest` and the distance from a template, if the class has that one. */
static int32_t or_template(const esn_context *ctx, int label, esn_version version, int32_t noise,
                           int32_t nearest)
{
    if (!ctx->matching->template_sizes[label][version])
        return nearest;
    return esn_to_template(ctx, label, version, nearest - noise) + noise;
}

void esn_find_distances(esn_context *ctx, const int8_t *example, int32_t noise)
{
    esn_embed(&ctx->model->matching, example, ctx->matching->embedding);
    for (int c = 0; c < esn_classes(ctx); c++) {
        const int32_t nearest = c < ctx->model->outputs ? to_prototypes(ctx, c, noise) : ESN_FAR;
        ctx->matching->distances[c] = or_template(ctx, c, ESN_TRACKED, noise, nearest);
    }
}

/* Taught classes would win merely by being the user's, so the others get half their mean gain. */
static int32_t untaught_prior(const esn_context *ctx, esn_version version)
{
    uint32_t gains = 0, taught = 0;
    for (int c = 0; c < ctx->model->outputs; c++)
        if (ctx->matching->template_sizes[c][version])
            gains += (uint32_t)ctx->matching->template_gains[c][version], taught++;
    return (int32_t)(gains / ESN_MAX(1, 2 * taught));
}

void esn_find_similarities(esn_context *ctx, esn_version version, int32_t noise)
{
    const esn_matching *matching = &ctx->model->matching;
    const int32_t untaught = untaught_prior(ctx, version);
    esn_matching_ram *ram = ctx->matching;
    ram->least_distance = ESN_FAR;
    for (int c = 0; c < esn_classes(ctx); c++) {
        const int32_t size = ram->template_sizes[c][version];
        int32_t prior = size || ram->template_sizes[c][ESN_TRACKED] ? 0 : untaught;
        if (matching->share_priors) /* a class that the user has not shown is a rare one */
            prior = matching->share_priors[c] + weighted_log(1 + size, PRIOR_WEIGHT);
        const int32_t distance = or_template(ctx, c, version, noise, ram->distances[c]);
        ram->similarities[c] = similarity(matching, distance) + prior;
        ram->least_distance = ESN_MIN(ram->least_distance, distance);
    }
}

void esn_combine(esn_context *ctx, esn_total *network, int64_t frames)
{
    int64_t *combined = ctx->matching->combined, best = INT64_MIN;
    for (int c = 0; c < esn_classes(ctx); c++) {
        combined[c] = network(ctx, c);
        best = ESN_MAX(best, combined[c]);
    }
    /* A few replays do not teach the network an added class, so it has no say against one. */
    for (int c = 0; c < esn_classes(ctx); c++)
        combined[c] = ((c < ctx->model->outputs ? combined[c] : best) >> 1) +
                      frames * ctx->matching->similarities[c];
}

bool esn_match_newest(esn_context *ctx, esn_total *network, int64_t frames)
{
    const esn_model *model = ctx->model;
    ctx->matching->matched_frames = 0;
    for (int c = 0; c < model->capacity; c++)
        if (ctx->seen[c] > 0 && !ctx->filled[c])
            return false; /* an online rule taught this state, and prototypes would outvote it */
    const int8_t *example = ctx->frames;
    if (!model->decoding.continuous) {
        const int32_t length = (int32_t)ESN_MIN(frames, model->rehearsal.longest);
        esn_cut_example(ctx, ctx->stream.clock - length, length, ctx->matching->example);
        example = ctx->matching->example;
    }
    esn_find_distances(ctx, example, 0);
    esn_find_similarities(ctx, ESN_CURRENT, 0);
    esn_combine(ctx, network, frames);
    ctx->matching->matched_frames = frames;
    return true;
}

static bool is_chosen(const esn_context *ctx, int label, int slot, bool only_fresh)
{
    return !only_fresh || esn_fresh_marks(ctx, label)[slot];
}

int esn_count_examples(const esn_context *ctx, int label, bool only_fresh)
{
    int count = 0;
    for (int slot = 0; slot < ctx->filled[label]; slot++)
        count += is_chosen(ctx, label, slot, only_fresh);
    return count;
}

const int8_t *esn_nth_example(const esn_context *ctx, int label, int n, bool only_fresh)
{
    int slot = 0;
    while (!is_chosen(ctx, label, slot, only_fresh) || n--)
        slot++;
    return esn_example(ctx, label, slot);
}

void esn_embed_mean(esn_context *ctx, int label, bool only_fresh, int8_t *embedding)
{
    const int size = esn_example_bytes(ctx->model), filled = ctx->filled[label];
    const int chosen = esn_count_examples(ctx, label, only_fresh), count = ESN_MAX(chosen, 1);
    const int8_t *examples = esn_example(ctx, label, 0);
    for (int at = 0; at < size; at++) {
        int32_t sum = count / 2 - count * INT8_MIN; /* positive, so that the division rounds down */
        for (int slot = 0; slot < filled; slot++)
            if (is_chosen(ctx, label, slot, only_fresh))
                sum += examples[slot * size + at];
        ctx->matching->example[at] = (int8_t)(sum / count + INT8_MIN);
    }
    esn_embed(&ctx->model->matching, ctx->matching->example, embedding);
}

void esn_update_template(esn_context *ctx, int label)
{
    const esn_matching *matching = &ctx->model->matching;
    const int filled = ctx->filled[label];
    const int probes = label < ctx->model->outputs ? ESN_MIN(filled, ESN_PROBES) : 0;
    int32_t gain = 0;
    esn_embed_mean(ctx, label, false, esn_template(ctx, label, ESN_CURRENT));
    for (int probe = 0; probe < probes; probe++) {
        const int8_t *example = esn_example(ctx, label, probe * filled / probes);
        esn_embed(matching, example, ctx->matching->embedding);
        const int32_t before = to_prototypes(ctx, label, 0);
        const int32_t after = esn_to_template(ctx, label, ESN_CURRENT, before);
        gain += similarity(matching, after) - similarity(matching, before);
    }
    ctx->matching->template_sizes[label][ESN_CURRENT] = filled;
    ctx->matching->template_gains[label][ESN_CURRENT] = probes ? gain / probes : 0;
}

void esn_copy_templates(esn_context *ctx, esn_version source, esn_version target)
{
    const esn_matching_ram *ram = ctx->matching;
    for (int c = 0; c < ctx->model->capacity; c++) {
        memcpy(esn_template(ctx, c, target), esn_template(ctx, c, source),
               (size_t)esn_embedding_bytes(ctx->model));
        ram->template_sizes[c][target] = ram->template_sizes[c][source];
        ram->template_gains[c][target] = ram->template_gains[c][source];
    }
}

void esn_forget_template(esn_context *ctx, int label, esn_version version)
{
    const esn_matching_ram *ram = ctx->matching;
    memset(esn_template(ctx, label, version), 0, (size_t)esn_embedding_bytes(ctx->model));
    ram->template_sizes[label][version] = ram->template_gains[label][version] = 0;
}
