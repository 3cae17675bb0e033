/* What a firmware project calls, and what its port supplies. The machine must be little-endian. */
#ifndef EDGESNN_H
#define EDGESNN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "esn_model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The port supplies these. ---- */

#define ESN_FLASH_UNIT 32

/* Sends one byte, waiting for the UART if need be. */
void esn_port_send(uint8_t byte);

/* Slots 0 and 1 each hold ESN_SLOT_BYTES, and share no erase sector with anything else.
 * The core reads back all that it writes, so a failure need not be reported. */
void esn_port_erase(int slot);
void esn_port_program(int slot, uint32_t offset, const uint8_t unit[ESN_FLASH_UNIT]);
void esn_port_read(int slot, uint32_t offset, void *out, size_t size);

/* ---- A board that a host feeds needs only these two. ---- */

/* Loads what was saved, or else the pretrained model. Call it once, before anything else. */
void esn_boot(void);

/* Takes a byte from the UART. The last byte of a request does the work, and sends the reply. */
void esn_receive(uint8_t byte);

/* ---- A board with a sensor of its own calls these. ---- */

enum { ESN_NO_LABEL = -1 /* follows drift */, ESN_INFER_ONLY = -2 };
typedef enum { ESN_LEARN_NONE, ESN_LEARN_READOUT, ESN_LEARN_ALL } esn_learn;
/* Whether esn_end_recording will be called. */
typedef enum { ESN_UNMARKED, ESN_MARKED, ESN_MARKS_UNKNOWN } esn_marks;

typedef struct {
    int label;
    float margin, confidence;
    float values[ESN_REGRESSION ? ESN_SLOTS : 1]; /* a regression's answer, in the user's units */
} esn_decision;

typedef void esn_listener(const esn_decision *decision);

/* Starts a stream from the flash, or from the pretrained model. What was not saved is forgotten. */
void esn_open(esn_learn learn, esn_marks marks, bool pretrained, esn_listener *listener);

/* The label is a class below esn_classes(), ESN_NO_LABEL or ESN_INFER_ONLY. In a regression, label
 * 0 says that `targets` holds ESN_SLOTS values, with NaN for none; otherwise it may be NULL. */
void esn_sample(const float sample[ESN_CHANNELS], int label, const float *targets);

/* The same, past the front end and its drift. */
void esn_frame(const int8_t frame[ESN_WIDTH], int label, const float *targets);

void esn_end_recording(void);

/* The stream was of this class from `begins` samples ago until `ends` ago. False if refused. */
bool esn_label_past(int label, uint32_t begins, uint32_t ends);

/* The new class, or -1 if no slot is spare. At most ESN_NAME_BYTES of the name are kept. */
#define ESN_NAME_BYTES 32
int esn_add_class(const char *name);
int esn_classes(void);

/* Makes every replay that is due, which can take many seconds. */
void esn_consolidate(void);

/* Writes what has been learned to the spare slot. False if the flash failed. */
bool esn_save(void);

#ifdef __cplusplus
}
#endif
#endif
