/* What the core's files offer one another. */
#ifndef ESN_CORE_H
#define ESN_CORE_H

#include <string.h>

#include "esn_fixed.h"
#include "esn_types.h"

/* esn_stream.c */
typedef struct {
    int64_t clock, recording_start; /* in frames */
    uint32_t samples, gaps;
    esn_learn learn;
    esn_marks marks;
    esn_listener *listener; /* may be NULL */
} esn_stream_state;
extern esn_stream_state esn_stream;

/* esn_framer.c. A frame is sound if no sample that it saw was a gap. */
void esn_framer_reset(void);
bool esn_framer_take(const float *sample); /* whether a frame is due */
bool esn_framer_pad(void);                 /* the same, at the end of a recording */
bool esn_framer_is_sound(void);
const float *esn_framer_frame(void);

/* esn_features.c and esn_spectrum.c */
typedef struct {
    float re, im;
} esn_complex;
void esn_measure(float *features);
void esn_spectrum(const float *channel, float level, esn_complex *bins);

/* esn_rows.c. Each writes `width` sums. */
int esn_find_spikes(const int8_t *spikes, int count, uint16_t *events);
void esn_sum_rows(const int8_t *matrix, int width, const uint16_t *rows, int count, int32_t *sums);
void esn_multiply(const int8_t *matrix, int width, const int16_t *factors, int count,
                  int32_t *sums);

/* esn_network.c. Neuron state is kept apart for the live stream and for replays. */
typedef enum { ESN_LIVE, ESN_REPLAY } esn_lane;
void esn_forward(esn_lane lane); /* from esn_model.frames to esn_model.scores */
void esn_rest(esn_lane lane);

/* esn_tess.c and esn_descend.c. A layer has two outer products a frame, and a readout one. */
void esn_gather(const int32_t *targets, int row, int age);
void esn_update(int frames, int32_t part, int32_t whole);

/* esn_examples.c */
#define ESN_NEWEST 0 /* the slot that always holds a regression's latest example */
void esn_examples_reset(void);
void esn_remember_frame(void);
void esn_label_newest(int label, const int32_t *targets);
void esn_examples_end_recording(int last_label, const int32_t *targets);
void esn_close_live_run(void);
void esn_label_history(int label, uint32_t begins, uint32_t ends);

/* esn_replay.c */
void esn_rehearse(int32_t most);

/* esn_decoder.c. These say whether there is a decision. */
void esn_decoder_reset(void);
bool esn_decode(esn_decision *decision);
bool esn_decode_recording(esn_decision *decision);

/* esn_drift.c */
void esn_drift_take(const float *frame);
void esn_drift_restart(void);
void esn_drift_review(void);

/* esn_state.c */
void esn_load(bool pretrained);
void esn_state_read(uint32_t offset, uint8_t *out, uint32_t size);
bool esn_state_fits(int slot);

/* esn_slots.c */
#define ESN_HEADER_BYTES 64
extern uint32_t esn_generation;
int esn_find_current(void); /* the slot, or -1 */
void esn_erase_spare(void);
void esn_write_spare(uint32_t offset, const uint8_t *bytes, uint32_t size);
bool esn_spare_is_good(uint32_t crc);
bool esn_seal_spare(uint32_t crc);

/* esn_link.c and esn_requests.c */
#define ESN_OVERHEAD 8 /* of a message, around its payload */
#define ESN_REPLY_ROOM (ESN_REPLY_BYTES - ESN_OVERHEAD)
extern uint32_t esn_damaged, esn_repeated;
uint32_t esn_crc(uint32_t crc, const void *bytes, size_t size); /* zlib's; start from 0 */
void esn_say_busy(void);
uint8_t *esn_reply_extend(size_t size);
int esn_work(int kind, const uint8_t *payload, uint32_t size); /* 0, or a refusal's code */

static inline const esn_step *esn_step_of(const esn_synapses *synapses)
{
    return &synapses->steps[esn_stream.learn];
}

/* A linear congruential generator, whose state is saved with what was learned. */
static inline uint32_t esn_random_bits(void)
{
    esn_head.random = (uint32_t)esn_head.random * UINT32_C(1664525) + UINT32_C(1013904223);
    return (uint32_t)esn_head.random;
}

/* A number below `count`. */
static inline int32_t esn_draw(int32_t count)
{
    return (int32_t)((uint64_t)esn_random_bits() * (uint32_t)count >> 32);
}

#endif
