/* The shape of a model. esn_model.c fills it in, with constants and pointers into its arena. */
#ifndef ESN_TYPES_H
#define ESN_TYPES_H

#include "edgesnn.h"

#define ESN_TARGETS (ESN_REGRESSION ? ESN_SLOTS : 0)
#define ESN_SPARE (ESN_SLOTS - ESN_OUTPUTS)
#define ESN_EXAMPLE_BYTES (ESN_ROWS * ESN_WIDTH)

/* A step size, and the shifts from an update's sums to weights and to biases. 0 is frozen. */
typedef struct {
    int32_t factor, weight_shift, bias_shift;
} esn_step;

/* Weights, and the update that waits for the end of the block: dW = pre post'. */
typedef struct {
    int32_t fan_in, width, weight_shift;
    const int8_t *pretrained_weights;
    const int32_t *pretrained_bias;
    int8_t *weights;       /* [fan_in][width]; NULL if they never learn, and stay in flash */
    int32_t *bias;         /* [width] */
    const int16_t *centre; /* [fan_in], taken off the input in an update */
    esn_step steps[3];     /* by esn_learn */
    int16_t *pre;          /* [fan_in + 1][products]; the last input is the bias's constant one */
    int16_t *post;         /* [width][products] */
    int32_t *mean_scores;  /* [slots], whose error these synapses learn from */
} esn_synapses;

typedef struct {
    esn_synapses synapses;
    int32_t inputs; /* rows of the weights beyond these are recurrent */
    bool resets_to_zero;
    const int16_t *leak, *threshold;
    const int16_t *current_leak; /* NULL without a synaptic current */
    const int8_t *b_matrix;      /* [slots][width] */
    int16_t *membrane, *current; /* [lanes][width] */
    int8_t *last_spikes;         /* [lanes][width]: o[t] */
    int8_t *spikes;              /* [width]: o[t-1], in a recurrent layer */
    int16_t *potentials;         /* [width]: u[t], before the reset */
    int16_t *pre_trace, *post_trace;
} esn_layer;

typedef struct {
    int8_t *examples;         /* [groups][ESN_EXAMPLES][rows][width] */
    int32_t *example_targets; /* [groups][ESN_EXAMPLES][targets] */
    int32_t *filled, *seen;
    int8_t *history; /* [ESN_HISTORY][width]: a ring, on the stream's clock */
    int32_t *run_target, *replay_targets;
    int16_t *replay_noise;
    const int8_t *anchors; /* [groups][ESN_ANCHORS][rows][width] */
    const int32_t *anchor_targets;
    const int16_t *noise, *jitter;
} esn_memory;

typedef struct {
    float *window;    /* [ESN_WINDOW][channels] */
    float *context;   /* [ESN_CONTEXT][ESN_FEATURES] */
    float *last_valid; /* [channels] */
    float *scratch;   /* shares its bytes with the network's, so nothing in it outlasts a frame */
    const float *signal_mean, *taper, *floor;
    const float *turns;          /* [ESN_WINDOW][2]: exp(-2 pi i n / ESN_WINDOW) */
    const int32_t *band_bins;    /* [ESN_BANDS][2]: the first bin, and the one after the last */
    const float *band_shares;    /* of those bins, band after band */
    const float *mean, *scale;   /* [ESN_CONTEXT * ESN_FEATURES] */
    const float *projection;     /* [ESN_CONTEXT * ESN_FEATURES][width], or NULL */
} esn_front_end;

typedef struct {
    float *offset, *base, *total; /* [width]; the base is the offset when the episode began */
    float *votes;                 /* [slots] */
    float *progress;              /* the episode's frames, and its best balance */
} esn_drift;

typedef struct {
    int32_t *evidence; /* [slots], in a model with a latency */
    int64_t *total;    /* [slots], in one without */
    int32_t *recent;   /* [ESN_TYPICAL_FRAMES][slots]: a ring */
    const float *mean, *spread; /* of a regression's targets */
} esn_decoding;

typedef struct {
    void *bytes;
    uint32_t size;
} esn_span;

typedef struct {
    uint8_t checksum[32];
    esn_layer layers[ESN_LAYERS];
    esn_synapses readout;
    esn_synapses direct; /* from the frame to the scores; its fan_in is 0 without such a path */
    esn_memory memory;
    esn_front_end front_end;
    esn_drift drift;
    esn_decoding decoding;
    int8_t *frames;   /* [width]: the network's input */
    uint16_t *events; /* scratch: which inputs spiked, or the factors of a product */
    int32_t *sums;    /* scratch: one row of a product */
    int32_t *scores;  /* scratch, [slots] */
    esn_span arena;
    esn_span saved[ESN_SAVED_SPANS]; /* the raw state, in order */
} esn_description;

/* The start of the raw state, byte for byte. */
typedef struct {
    int64_t due, replayed, random;
    uint32_t classes, reserved;
    char names[ESN_SPARE ? ESN_SPARE : 1][ESN_NAME_BYTES];
} esn_state_head;

extern const esn_description esn_model;
extern esn_state_head esn_head;

#endif
