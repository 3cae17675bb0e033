/* Samples in, decisions out, and learning on the way. A frame is decided on, then learned. */
#include <math.h>

#include "esn_core.h"

#define DRIFT_PERIOD 32 /* frames between reviews */

esn_stream_state esn_stream;

/* The latest label since the frame before, so that a sparse one is not lost. */
static int pending_label;
static int32_t pending_targets[ESN_REGRESSION ? ESN_SLOTS : 1];
static bool last_frame_is_sound, drift_saw_last_frame;

static bool learns(void)
{
    return esn_stream.learn != ESN_LEARN_NONE;
}

static bool follows_drift(void)
{
    return learns() && !ESN_REGRESSION;
}

static int32_t encoded_target(int output, float target)
{
    const esn_decoding *units = &esn_model.decoding;
    const float standard = (target - units->mean[output]) / units->spread[output];
    if (!isfinite(standard))
        return ESN_NO_TARGET;
    return (int32_t)lrintf(esn_float_within(standard * ESN_ONE, ESN_VALUE_LIMIT));
}

static void note_label(int label, const float *targets)
{
    if (label < 0 || label >= esn_classes() || (ESN_REGRESSION && label) || !learns())
        return;
    bool is_known = !ESN_REGRESSION;
    for (int c = 0; c < ESN_TARGETS; c++)
        is_known |= encoded_target(c, targets[c]) != ESN_NO_TARGET;
    if (!is_known)
        return;
    pending_label = label;
    for (int c = 0; c < ESN_TARGETS; c++)
        pending_targets[c] = encoded_target(c, targets[c]);
}

static int take_label(void)
{
    const int label = pending_label;
    pending_label = ESN_NO_LABEL;
    return label;
}

static void announce(const esn_decision *decision, bool votes)
{
    if (votes)
        esn_model.drift.votes[decision->label]++;
    if (esn_stream.listener)
        esn_stream.listener(decision);
}

static void admit(const float *frame)
{
    for (int j = 0; j < ESN_WIDTH; j++) {
        const float steps = (frame[j] - esn_model.drift.offset[j]) * ESN_SPIKE;
        esn_model.frames[j] = (int8_t)lrintf(esn_float_within(steps, ESN_INT8_LIMIT));
    }
}

/* Runs the frame in esn_model.frames. Its decision `votes` if drift has counted it. */
static void run_frame(int label, bool votes)
{
    esn_decision decision;
    if (learns())
        esn_remember_frame();
    esn_forward(ESN_LIVE);
    esn_stream.clock++;
    if (esn_decode(&decision))
        announce(&decision, votes);
    if (!learns())
        return;
    esn_label_newest(label, pending_targets);
    if (esn_stream.clock % ESN_BLOCK == 0 && esn_head.due)
        esn_rehearse(ESN_REPLAYS_PER_BLOCK);
}

static void start_recording(void)
{
    esn_framer_reset();
    esn_decoder_reset();
    esn_rest(ESN_LIVE);
    esn_stream.recording_start = esn_stream.clock;
    pending_label = ESN_NO_LABEL;
    drift_saw_last_frame = false;
}

void esn_open(esn_learn learn, esn_marks marks, bool pretrained, esn_listener *listener)
{
    esn_load(pretrained);
    esn_stream = (esn_stream_state){.learn = learn, .marks = marks, .listener = listener};
    memcpy(esn_model.front_end.last_valid, esn_model.front_end.signal_mean,
           ESN_CHANNELS * sizeof(float));
    esn_examples_reset();
    start_recording();
}

void esn_boot(void)
{
    esn_open(ESN_LEARN_NONE, ESN_MARKS_UNKNOWN, false, NULL);
}

void esn_sample(const float sample[ESN_CHANNELS], int label, const float *targets)
{
    esn_stream.samples++;
    note_label(label, targets);
    if (!esn_framer_take(sample))
        return;
    const float *frame = esn_framer_frame();
    const bool is_sound = last_frame_is_sound = esn_framer_is_sound();
    const bool watches = follows_drift() && label != ESN_INFER_ONLY;
    const int taken = take_label(), own_label = is_sound ? taken : ESN_NO_LABEL;
    admit(frame);
    if (watches) {
        drift_saw_last_frame = is_sound && own_label < 0;
        if (drift_saw_last_frame)
            esn_drift_take(frame);
        else if (own_label >= 0) /* labels move the class means that drift is measured against */
            esn_drift_restart();
    }
    run_frame(own_label, watches && drift_saw_last_frame);
    if (watches && esn_stream.clock % DRIFT_PERIOD == 0)
        esn_drift_review();
}

void esn_frame(const int8_t frame[ESN_WIDTH], int label, const float *targets)
{
    esn_stream.samples++;
    note_label(label, targets);
    for (int j = 0; j < ESN_WIDTH; j++)
        esn_model.frames[j] = ESN_MAX(frame[j], -ESN_INT8_LIMIT);
    run_frame(take_label(), false);
}

void esn_end_recording(void)
{
    esn_decision decision;
    const int last_label = take_label();
    if (esn_framer_pad()) {
        admit(esn_framer_frame());
        run_frame(ESN_NO_LABEL, false);
        last_frame_is_sound = esn_framer_is_sound();
    }
    if (esn_decode_recording(&decision))
        announce(&decision, drift_saw_last_frame);
    if (learns())
        esn_examples_end_recording(last_frame_is_sound ? last_label : ESN_NO_LABEL,
                                   pending_targets);
    start_recording();
}

bool esn_label_past(int label, uint32_t begins, uint32_t ends)
{
    const bool is_in_reach = ends < begins && begins <= (uint32_t)ESN_LOOK_BACK * ESN_HOP;
    if (ESN_REGRESSION || !learns() || !is_in_reach || label < 0 || label >= esn_classes())
        return false;
    esn_label_history(label, begins, ends);
    esn_drift_restart();
    return true;
}

void esn_consolidate(void)
{
    if (learns()) {
        esn_close_live_run();
        esn_rehearse(ESN_REPLAYS);
    }
    if (follows_drift())
        esn_drift_review();
}
