/* The core's interface: inference and learning on a stream. The machine must be little-endian. */
#ifndef EDGESNN_H
#define EDGESNN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One model with all its RAM. An exported model's `init` function returns it. */
typedef struct esn_context esn_context;

typedef enum {
    ESN_OK,
    ESN_INVALID = -1, /* an argument is out of range, or the call does not apply to this stream */
    ESN_NO_SUCH_CLASS = -2, /* or no spare class is left */
    ESN_NO_RECORD = -3,
    ESN_UNFIT_STATE = -4,
    ESN_FLASH_FAILED = -5,
    ESN_SEND_FAILED = -6
} esn_status;

enum { ESN_NO_LABEL = -1 /* follows drift */, ESN_INFER_ONLY = -2 };
typedef enum { ESN_LEARN_NONE, ESN_LEARN_READOUT, ESN_LEARN_ALL } esn_learn;
typedef enum { ESN_UNMARKED, ESN_MARKED, ESN_MARKS_UNKNOWN } esn_marks;

typedef struct {
    int label;
    float margin, confidence;
    const float *values; /* a regression's, in the user's units; valid during the callback */
} esn_decision;

/* Either callback may be NULL. Neither may feed, open or load the same context. */
typedef struct {
    esn_learn learn;
    esn_marks marks; /* whether esn_end_recording will be called */
    void (*on_decision)(void *user, const esn_decision *decision);
    void (*on_progress)(void *user); /* after about 16 replays' work at most, for a watchdog */
    void *user;
} esn_options;

/* Starts a stream from the pretrained model. What was learned and not saved is lost. */
void esn_open(esn_context *ctx, const esn_options *options);

/* The label is a class below esn_classes(), ESN_NO_LABEL or ESN_INFER_ONLY. In a regression, label
 * 0 says that `targets` has each output's value, or NaN for none. Otherwise it may be NULL. */
void esn_sample(esn_context *ctx, const float *sample, int label, const float *targets);

/* The same for a frame, which bypasses the front end and drift tracking. */
void esn_frame(esn_context *ctx, const int8_t *frame, int label, const float *targets);

void esn_end_recording(esn_context *ctx);

/* The stream was of this class from `begins` samples ago until `ends` ago. */
esn_status esn_label_past(esn_context *ctx, int label, uint32_t begins, uint32_t ends);

/* The index of the new class, or of the known one with this name in any ASCII letter case, or else
 * a negative esn_status. At most ESN_NAME_BYTES of a new name are kept. */
#define ESN_NAME_BYTES 32
int esn_add_class(esn_context *ctx, const char *name);
int esn_classes(const esn_context *ctx);

/* Ends the lesson and makes every pending replay, which can take many seconds. */
void esn_consolidate(esn_context *ctx);

/* How often the check on a lesson has found this about a class. Without prototypes, it is 0. */
typedef enum {
    ESN_CONTRADICTED, ESN_REFUSED, ESN_REPLAYS_UNDONE, ESN_NOT_LEARNED, ESN_FINDINGS
} esn_finding;
int32_t esn_findings(const esn_context *ctx, int label, esn_finding finding);

#ifdef __cplusplus
}
#endif
#endif
