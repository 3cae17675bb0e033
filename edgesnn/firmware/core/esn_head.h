/* A head is what the model is for. All that differs between heads is behind these two records. */
#ifndef ESN_HEAD_H
#define ESN_HEAD_H

#include "esn_types.h"

typedef struct {
    bool is_newest;      /* the newest example, as opposed to a random one */
    int32_t part, whole; /* the fraction of the learning rate */
} esn_replay_choice;

/* How labels teach. */
typedef struct {
    esn_status (*check_label)(const esn_context *ctx, int label); /* which is not negative */
    /* Writes y[t] to ctx->replay_targets, for an example with this label and these targets. */
    void (*fill_targets)(esn_context *ctx, int label, const int32_t *targets);
    /* f(scores), possibly in ctx->sums. */
    const int32_t *(*activation)(esn_context *ctx, const int32_t *scores);
    /* Updates the pending replays after an example was offered to the replay buffer. */
    void (*schedule_replays)(esn_context *ctx, bool was_stored);
    esn_replay_choice (*next_replay)(const esn_context *ctx);
    bool stores_newest; /* whether example 0 is always the newest */
} esn_loss;

typedef int64_t esn_total(const esn_context *ctx, int output);

struct esn_head {
    uint8_t wire_code;
    bool follows_drift;
    const esn_loss *loss;
    void (*accumulate_evidence)(esn_context *ctx); /* adds ctx->scores to ctx->evidence */
    /* Decides on the mean scores, which are total(output) / divisor. */
    void (*decide)(esn_context *ctx, esn_total *total, float divisor, esn_decision *decision);
    void (*pack_decision)(const esn_decision *decision, uint8_t *out, size_t size); /* to send */
};

extern const esn_head esn_classify, esn_regress;

#endif
