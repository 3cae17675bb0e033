/* What the core's files offer one another. A file calls only those that are listed above it. */
#ifndef ESN_CORE_H
#define ESN_CORE_H

#include "esn_fixed.h"
#include "esn_types.h"

#define ESN_DRIFT_PERIOD 32 /* frames between updates of what follows drift */

/* esn_state.c */
void esn_reset(esn_context *ctx); /* as esn_open, with the options that it has */
void esn_load_pretrained_weights(esn_context *ctx); /* added classes start again too */
esn_status esn_check_label(const esn_context *ctx, int label); /* a negative one passes */
int esn_groups_with_examples(const esn_context *ctx);

/* esn_spectrum.c, esn_features.c and esn_framer.c */
typedef struct {
    float re, im;
} esn_complex;
void esn_spectrum(const esn_context *ctx, int channel, float level, esn_complex *bins);
void esn_extract_features(esn_context *ctx, float *features);
bool esn_framer_add(esn_context *ctx, const float *sample); /* whether a frame is ready */
bool esn_framer_pad(esn_context *ctx);                      /* the same, at a recording's end */
const float *esn_next_frame(esn_context *ctx);
bool esn_frame_is_valid(const esn_context *ctx); /* few of the samples that it saw were gaps */

/* esn_matrix.c. The last two write `width` sums. */
int esn_find_spikes(const int8_t *spikes, int count, uint16_t *events);
void esn_sum_rows(const int8_t *matrix, int width, const uint16_t *rows, int count, int32_t *sums);
void esn_multiply(const int8_t *matrix, int width, const int16_t *factors, int count,
                  int32_t *sums);

/* esn_network.c. The live stream and replays each have their own neuron state. */
typedef enum { ESN_LIVE, ESN_REPLAY } esn_neuron_state;
void esn_forward(esn_context *ctx, esn_neuron_state state); /* from ctx->frames to ctx->scores */
void esn_reset_state(esn_context *ctx, esn_neuron_state state);

/* esn_tess.c, esn_sgd.c and esn_replay.c */
const int32_t *esn_softmax(esn_context *ctx, const int32_t *scores); /* in ctx->sums */
void esn_accumulate_update(esn_context *ctx, int row, int age);
void esn_apply_updates(esn_context *ctx, int frames, int32_t numerator, int32_t denominator);
void esn_rehearse(esn_context *ctx, int32_t most);
void esn_sum_scores(esn_context *ctx, const int8_t *example, int64_t *sums);

/* esn_examples.c */
#define ESN_NEWEST 0 /* with real-valued targets, the example that is always the latest */
void esn_add_to_history(esn_context *ctx);
void esn_cut_example(const esn_context *ctx, int64_t first, int32_t length, int8_t *example);
void esn_label_newest(esn_context *ctx, int label);
void esn_examples_end_recording(esn_context *ctx, int last_label);
void esn_close_segment(esn_context *ctx, esn_segment *segment);
void esn_label_history(esn_context *ctx, int label, uint32_t begins, uint32_t ends);

/* esn_distance.c. Distances are squared. The last gives the least of `limit` and the distances
 * from an embedding to `count` others, and is the quicker the lower the limit is. */
#define ESN_USUAL_DISTANCE 512 /* of a part of an example from that of its person's class mean */
#define ESN_FAR (INT32_C(1) << 24) /* beyond any distance */
void esn_embed(const esn_matching *matching, const int8_t *example, int8_t *embedding);
int32_t esn_least_distance(const esn_matching *matching, const int8_t *embedding,
                           const int8_t *others, int count, int32_t limit);

/* esn_templates.c. The first three score an example in ctx->matching, each from the one before:
 * its `embedding` and its `distances` from prototypes and tracked templates, then `similarities`,
 * and then `combined`. `noise` is added to every distance. */
#define ESN_PROBES 8 /* the most examples of a class that are used to judge it */
void esn_find_distances(esn_context *ctx, const int8_t *example, int32_t noise);
void esn_find_similarities(esn_context *ctx, esn_version version, int32_t noise);
void esn_combine(esn_context *ctx, esn_total *network, int64_t frames);
bool esn_match_newest(esn_context *ctx, esn_total *network, int64_t frames);
int32_t esn_to_template(const esn_context *ctx, int label, esn_version version, int32_t limit);
int esn_count_examples(const esn_context *ctx, int label, bool only_fresh);
const int8_t *esn_nth_example(const esn_context *ctx, int label, int n, bool only_fresh);
void esn_embed_mean(esn_context *ctx, int label, bool only_fresh, int8_t *embedding);
void esn_update_template(esn_context *ctx, int label); /* from the class's stored examples */
void esn_copy_templates(esn_context *ctx, esn_version source, esn_version target);
void esn_forget_template(esn_context *ctx, int label, esn_version version);

/* esn_tracking.c */
void esn_track_newest(esn_context *ctx); /* the example of the latest esn_match_newest */
void esn_restart_tracking(esn_context *ctx);
void esn_update_tracked(esn_context *ctx, bool is_last);

/* esn_decoder.c. The last two say whether there is a decision. */
void esn_decoder_reset(esn_context *ctx);
bool esn_decode(esn_context *ctx, esn_decision *decision);
bool esn_decode_recording(esn_context *ctx, esn_decision *decision);

/* esn_drift.c */
bool esn_drift_observe(esn_context *ctx, const float *frame, int label); /* whether it counts */
void esn_drift_vote(esn_context *ctx, const esn_decision *decision);
void esn_drift_restart(esn_context *ctx);
void esn_drift_update(esn_context *ctx, bool is_last); /* the stream may end after the last */

static inline int64_t esn_recording_frames(const esn_context *ctx)
{
    return ctx->stream.clock - ctx->stream.recording_start;
}

static inline bool esn_is_learning(const esn_context *ctx, const esn_synapses *synapses)
{
    return synapses->weights && synapses->learning_rates[ctx->options.learn].factor;
}

static inline int32_t esn_example_bytes(const esn_model *model)
{
    return model->rehearsal.rows * model->width;
}

static inline int8_t *esn_example(const esn_context *ctx, int label, int slot)
{
    const esn_model *model = ctx->model;
    return ctx->examples + (label * model->rehearsal.examples + slot) * esn_example_bytes(model);
}

static inline int8_t *esn_fresh_marks(const esn_context *ctx, int label)
{
    return ctx->matching->lesson_fresh + label * ctx->model->rehearsal.examples;
}

static inline int32_t esn_embedding_bytes(const esn_model *model)
{
    return model->matching.parts * model->matching.dimensions;
}

static inline int8_t *esn_template(const esn_context *ctx, int label, esn_version version)
{
    const int index = label * ESN_VERSIONS + (int)version;
    return ctx->matching->templates + index * esn_embedding_bytes(ctx->model);
}

static inline void esn_report_progress(const esn_context *ctx)
{
    if (ctx->options.on_progress)
        ctx->options.on_progress(ctx->options.user);
}

/* A linear congruential generator, whose state is saved with what was learned. */
static inline uint32_t esn_random_bits(esn_context *ctx)
{
    esn_counters *counters = ctx->counters;
    counters->random = (uint32_t)counters->random * UINT32_C(1664525) + UINT32_C(1013904223);
    return (uint32_t)counters->random;
}

static inline int32_t esn_random_below(esn_context *ctx, int32_t count)
{
    return (int32_t)((uint64_t)esn_random_bits(ctx) * (uint32_t)count >> 32);
}

#endif
