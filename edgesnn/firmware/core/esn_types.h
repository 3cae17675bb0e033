/* A model's constants, and the context that holds its RAM. An exported model fills in both. */
#ifndef ESN_TYPES_H
#define ESN_TYPES_H

#include "edgesnn.h"

typedef int64_t esn_total(const esn_context *ctx, int output);

/* A head is what the model is for. It turns scores into decisions. */
typedef struct {
    uint8_t wire_code;
    void (*accumulate_evidence)(esn_context *ctx); /* adds ctx->scores to ctx->evidence */
    /* Decides on the mean scores, which are total(output) / divisor. */
    void (*decide)(esn_context *ctx, esn_total *total, float divisor, esn_decision *decision);
    void (*pack_decision)(const esn_decision *decision, uint8_t *out, size_t size); /* to send */
} esn_head;

extern const esn_head esn_classify, esn_regress;

/* A learning rate, and the shifts from an update's sums to weights and to biases. 0 is frozen. */
typedef struct {
    int32_t factor, weight_shift, bias_shift;
} esn_learning_rate;

/* Weights, and the update that is applied at the end of the block: dW = pre post'. */
typedef struct {
    int32_t fan_in, width, weight_shift;
    const int8_t *pretrained_weights;
    const int32_t *pretrained_bias;
    const int16_t *centre;                   /* [fan_in], subtracted from the input in an update */
    const esn_learning_rate *learning_rates; /* by esn_learn */
    const uint16_t *rows_by_hash;            /* [fan_in], in the order of their dithers */
    int8_t *weights;      /* [fan_in][width]; NULL if they never learn, and stay in flash */
    int32_t *bias;        /* [width] */
    int16_t *pre;         /* [fan_in + 1][products]; the last input is the bias's constant one */
    int16_t *post;        /* [width][products] */
    int32_t *mean_scores; /* [capacity], whose error these synapses learn from */
} esn_synapses;

typedef struct {
    esn_synapses synapses;
    int32_t inputs; /* rows of the weights beyond these are recurrent */
    bool resets_to_zero;
    const int16_t *leak, *threshold;
    const int16_t *current_leak; /* NULL without a synaptic current */
    const int8_t *b_matrix;      /* [capacity][width] */
    int16_t *membrane, *current; /* [live, replay][width] */
    int8_t *last_spikes;         /* [live, replay][width]: o[t] */
    int8_t *spikes;              /* [width]: o[t-1], in a recurrent layer */
    int16_t *potentials;         /* [width]: u[t], before the reset */
    int16_t *pre_trace, *post_trace;
} esn_layer;

typedef struct {
    bool windowed;                        /* if not, a sample's values are its features */
    bool level, power, correlation, lead; /* which features a window has, besides its bands */
    int32_t window, hop, bands, features;
    int32_t stacked; /* windows whose features make one frame */
    int32_t frames_until_stuck;
    const uint8_t *watched; /* [channels]: whether it can count as stuck */
    const float *signal_mean, *taper, *floor;
    const float *twiddles;     /* [window][2]: exp(-2 pi i n / window) */
    const int32_t *band_bins;  /* [bands][2]: the first bin, and the one after the last */
    const float *band_shares;  /* of those bins, band after band */
    const float *mean, *scale; /* [stacked * features] */
    const float *projection;   /* [stacked * features][width], or NULL */
} esn_front_end;

typedef struct {
    bool continuous; /* a decision at every frame, as opposed to one a recording */
    int32_t decay, bound, horizon, typical_frames, longest_frames;
    float frozen_confidence[2], adapted_confidence[2]; /* Platt scaling: slope and intercept */
    const float *mean, *spread;                        /* [targets] */
} esn_decoding;

typedef struct {
    int32_t block, lambda_pre, lambda_post, alpha_pre, alpha_post, gain, smoothing, error_limit;
} esn_rule;

typedef struct {
    int32_t groups;            /* of examples: one a class, or one for all real-valued targets */
    int32_t examples, anchors; /* in a group */
    int32_t rows;              /* frames that an example stores */
    int32_t span, longest;     /* frames that it usually covers, and at most */
    int32_t delay, spacing;   /* frames from a segment's start to an example, and to the next */
    int32_t history, look_back, recent_examples;
    int32_t steps, warm_up; /* of one replay */
    int32_t replays, replays_per_block, anchor_share, noise_length;
    const int8_t *anchor_frames;   /* [groups][anchors][rows][width] */
    const int32_t *anchor_targets; /* [groups][anchors][targets] */
    const int16_t *noise, *jitter;
} esn_rehearsal;

/* What a model with prototypes adds to a stream. Only such a model refers to `esn_lessons`. */
typedef struct {
    /* Combines network(output), the sum of the newest frames' scores, with the similarities of
     * those frames. Returns whether it has, in ctx->matching->combined. */
    bool (*match_newest)(esn_context *ctx, esn_total *network, int64_t frames);
    void (*update_templates)(esn_context *ctx);
    void (*end_period)(esn_context *ctx);
    void (*consolidate)(esn_context *ctx); /* once the pending replays are made */
    void (*track_newest)(esn_context *ctx);
    void (*restart_tracking)(esn_context *ctx);
    void (*update_tracked)(esn_context *ctx, bool is_last);
} esn_matcher;

extern const esn_matcher esn_lessons;

typedef struct {
    const esn_matcher *matcher;        /* NULL in a model without prototypes */
    int32_t parts, inputs, dimensions; /* an example's parts, and a part's values in and out */
    int32_t prototypes_per_class;
    int32_t period;              /* frames between updates of the templates */
    const int16_t *axes;         /* [dimensions][inputs]: the projection */
    const int8_t *prototypes;    /* [outputs][prototypes_per_class][parts][dimensions] */
    const int32_t *share_priors; /* [capacity], or NULL unless the training data were lopsided */
} esn_matching;

/* A template now, as the last finished lesson left it, and as streams without labels show it. */
typedef enum { ESN_CURRENT, ESN_EARLIER, ESN_TRACKED, ESN_VERSIONS } esn_version;

/* Each array is by class, unless it says otherwise. */
typedef struct {
    int8_t *templates;                       /* [capacity][ESN_VERSIONS][parts][dimensions] */
    int32_t (*template_sizes)[ESN_VERSIONS]; /* how many examples each was made from */
    int32_t (*template_gains)[ESN_VERSIONS]; /* in score, over the class's prototypes */
    int8_t *lesson_fresh;                    /* [capacity][examples]: which are of this lesson */
    int8_t *lesson_stale;                    /* whether the template is out of date */
    int32_t (*lesson_findings)[ESN_FINDINGS];
    int32_t *lesson_progress; /* [3] */
    int32_t *drift_sums;      /* [capacity][parts][dimensions]: of an episode's embeddings */
    int32_t *drift_weights;   /* in those sums. Both are NULL in a model with share_priors */

    /* The rest is scratch. */
    int32_t least_distance; /* of the example, from any class */
    int64_t matched_frames; /* in each sum of `combined`, or 0 if the newest were not matched */
    int8_t *example, *embedding; /* [rows][width], and [parts][dimensions] */
    int32_t *distances, *similarities;
    int64_t *combined, *probe_sums;
    int16_t (*recalls)[3];
    int8_t *contradicted;
} esn_matching_ram;

/* A frame's place on the line along which a change of gain moves it. */
typedef struct {
    const float *weights; /* [width] */
    float margin;         /* a frame that is quieter by this than every class's mean is rest */
    float least;          /* that limit, for the anchors' classes */
} esn_loudness;

typedef struct {
    uint32_t offset, size; /* in the arena */
} esn_region;

/* Each of `count` 32-bit numbers, from this offset in the raw state, lies from 0 to `highest`. */
typedef struct {
    uint32_t offset, count, highest;
} esn_limit;

typedef struct {
    uint8_t checksum[32];
    const esn_head *head;
    const char *const *names; /* [outputs] */
    int32_t channels, width, layers;
    int32_t outputs, capacity; /* without and with the spare classes */
    int32_t targets;           /* real values in a label */
    float rate_hz;
    bool follows_drift;
    esn_front_end front_end;
    esn_decoding decoding;
    esn_rule rule;
    esn_rehearsal rehearsal;
    esn_matching matching;
    esn_loudness loudness;
    uint32_t sample_type, request_bytes, reply_bytes, decision_bytes; /* of the wire protocol */
    uint32_t arena_bytes, state_bytes;
    const esn_region *saved; /* the raw state, in order */
    const esn_limit *limits; /* up to one with a count of 0 */
} esn_model;

/* The start of the raw state, byte for byte. */
typedef struct {
    int64_t pending_replays, replayed, random;
    uint32_t classes, reserved;
} esn_counters;

/* Consecutive frames with one label. */
typedef struct {
    int label; /* negative while there is no segment */
    int64_t first, last;
    int64_t earliest; /* the first frame that no earlier segment covers */
} esn_segment;

typedef struct {
    int64_t clock, recording_start; /* in frames */
    esn_segment live, late;         /* of labels that come with their frames, and after them */
    uint32_t samples, gaps;
    int32_t in_window, in_reach, gaps_in_reach; /* samples; a frame sees those in reach */
    int32_t next_gap_bit;
    int32_t recently_stuck; /* frames until a whole period of drift has had no stuck channel */
    float loudness_allowance; /* by which the user's quietest class is below the anchors' */
    int pending_label;        /* the latest since the last frame */
    bool last_frame_is_valid, recording_votes;
} esn_stream;

struct esn_context {
    const esn_model *model;
    esn_options options;
    esn_stream stream;
    esn_layer *layers;
    esn_synapses readout;
    esn_synapses direct; /* from the frame to the scores; its fan_in is 0 without such a path */
    esn_matching_ram *matching; /* NULL in a model without prototypes */

    uint8_t *arena; /* holds every buffer below, and those of the layers */
    esn_counters *counters;
    uint8_t *added_names; /* [capacity - outputs][ESN_NAME_BYTES] */

    float *window;            /* [window][channels] */
    float *stacked_features;  /* [stacked][features] */
    float *last_valid;        /* [channels] */
    uint8_t *gap_bits;        /* a ring, with a bit for each sample in reach */
    float *at_last_frame;     /* [channels]: the last sample of the last frame */
    int32_t *constant_for;    /* [channels], in frames */
    float *front_end_scratch; /* overlaps the network's scratch */

    int8_t *frames;          /* [width]: the network's input */
    uint16_t *events;        /* scratch: which inputs spiked, or the factors of a product */
    int32_t *sums, *scores;  /* scratch: one row of a product, and [capacity] */
    int32_t *largest_inputs; /* scratch, [2 * block] */

    int32_t *evidence; /* [capacity], in a continuous model */
    int64_t *total;    /* [capacity], in any other: the sum of the recording's scores */
    int32_t *recent;   /* [typical_frames][capacity]: a ring of scores */
    float *values;     /* [targets], of the latest decision */

    float *offset, *drift_base, *drift_total; /* [width] */
    float *drift_votes, *drift_progress;      /* [capacity], and [2] */

    int8_t *examples;          /* [groups][examples][rows][width] */
    int32_t *example_targets;  /* [groups][examples][targets] */
    int32_t *filled, *seen;    /* [groups]: examples stored, and examples offered */
    int8_t *history;           /* [history][width]: a ring of frames */
    uint32_t *timestamps;      /* [history]: 2 * samples so far, + 1 at a recording's start */
    uint32_t *recent_examples; /* [recent_examples][2]: where each came from */
    int32_t *pending_targets, *segment_targets, *replay_targets;
    int16_t *replay_noise;
};

#endif
