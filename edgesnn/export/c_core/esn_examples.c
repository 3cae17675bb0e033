/* Chooses which labelled frames the rehearsal memory keeps.
 *
 * A run is a stretch of frames with one label. Examples are cut from the history as a run goes on,
 * and each class has a reservoir of its own, so no class can crowd out another.
 */
#include "esn_core.h"

#define RAREST_ADMISSION 16 /* however long a run lasts, one example in this many is kept */
#define WHOLE (!ESN_CONTINUOUS) /* an example is a whole recording or labelled interval */

typedef struct {
    int label; /* negative while there is no run */
    int64_t first, last;
    int64_t earliest; /* the first frame that no earlier run covers */
} run;

static const esn_memory *const memory = &esn_model.memory;
static run live, late;
/* By frame of the history: twice the samples taken by its end, plus 1 if it starts a recording. */
static uint32_t stamps[ESN_HISTORY];

static int8_t *history_at(int64_t frame)
{
    return memory->history + frame % ESN_HISTORY * ESN_WIDTH;
}

/* `slot` counts through all the classes' slots. */
static void cut(int64_t first, int64_t last, int32_t slot)
{
    const int32_t length = (int32_t)(last - first + 1);
    for (int row = 0; row < ESN_ROWS; row++)
        memcpy(memory->examples + slot * ESN_EXAMPLE_BYTES + row * ESN_WIDTH,
               history_at(first + (2 * row + 1) * length / (2 * ESN_ROWS)), ESN_WIDTH);
    if (ESN_REGRESSION)
        memcpy(memory->example_targets + slot * ESN_SLOTS, memory->run_target,
               ESN_SLOTS * sizeof(int32_t));
}

/* Offers the frames from `first` to the end of the run to its class's reservoir. */
static void keep(const run *from, int64_t first)
{
    int32_t *seen = &memory->seen[from->label], *filled = &memory->filled[from->label];
    first = ESN_MAX(first, ESN_MAX(esn_stream.recording_start, from->last + 1 - ESN_LONGEST));
    *seen = ESN_MIN(*seen, ESN_EXAMPLES * RAREST_ADMISSION - 1) + 1;
    const int32_t slot =
        *filled < ESN_EXAMPLES ? (*filled)++ : esn_draw(ESN_MAX(ESN_EXAMPLES, *seen));
    if (slot < ESN_EXAMPLES)
        cut(first, from->last, from->label * ESN_EXAMPLES + slot);
    if (ESN_REGRESSION) { /* esn_rehearse says why it differs */
        cut(first, from->last, ESN_NEWEST);
        esn_head.due = ESN_MIN(esn_head.due + 2, ESN_REPLAYS);
    } else if (slot < ESN_EXAMPLES) {
        esn_head.due = ESN_REPLAYS;
    }
}

/* A run too short to have given an example gives one now, unless another class is in it. */
static void close_run(run *ending)
{
    if (ending->label < 0)
        return;
    const int64_t length = ending->last - ending->first + 1;
    const bool follows_another =
        ending->first == ending->earliest && ending->first > esn_stream.recording_start;
    if (length <= ESN_SETTLE && (WHOLE || !follows_another)) {
        const bool is_utterance = WHOLE && length > ESN_SPAN / 4; /* as opposed to a mere mark */
        keep(ending, ending->last + 1 - (is_utterance ? length : ESN_SPAN));
    }
    ending->label = ESN_NO_LABEL;
    ending->earliest = ending->last + 1;
}

/* Takes note of the label of frame `now`, and cuts an example that ends there if one is due. */
static void observe(run *current, int64_t now, int label, const int32_t *targets)
{
    /* While a recording may yet end, a pause in its labels does not close their run. */
    const bool may_end = WHOLE && now - esn_stream.recording_start < ESN_SETTLE;
    if (label != current->label && (label >= 0 || !may_end))
        close_run(current);
    if (label < 0)
        return;
    if (current->label < 0) {
        current->label = label;
        current->first = now;
        /* A fresh run displaces older examples, so that a correction always counts. */
        memory->seen[label] = ESN_MIN(memory->seen[label], ESN_EXAMPLES - 1);
    }
    current->last = now;
    if (ESN_REGRESSION && targets)
        memcpy(memory->run_target, targets, ESN_SLOTS * sizeof(int32_t));
    const int64_t age = now - current->first - ESN_SETTLE;
    if (age >= 0 && age % ESN_SPACING == 0)
        keep(current, now - ESN_SPAN + 1);
}

void esn_examples_reset(void)
{
    live = late = (run){.label = ESN_NO_LABEL};
}

void esn_remember_frame(void)
{
    const int64_t now = esn_stream.clock;
    memcpy(history_at(now), esn_model.frames, ESN_WIDTH);
    stamps[now % ESN_HISTORY] = 2 * esn_stream.samples + (now == esn_stream.recording_start);
}

void esn_label_newest(int label, const int32_t *targets)
{
    observe(&live, esn_stream.clock - 1, label, targets);
}

/* `last_label` is one that came after the recording's last frame, or none. */
void esn_examples_end_recording(int last_label, const int32_t *targets)
{
    if (last_label >= 0 && live.label < 0 && esn_stream.clock > esn_stream.recording_start)
        esn_label_newest(last_label, targets);
    if (WHOLE && live.label >= 0) { /* a label anywhere stands for all of it */
        live.last = esn_stream.clock - 1;
        keep(&live, live.earliest);
        live.label = ESN_NO_LABEL;
    }
    close_run(&live);
}

void esn_close_live_run(void)
{
    close_run(&live);
}

/* Whether most of an example's rows are among the frames from `first` to `last`. */
static bool came_from(const int8_t *example, int64_t first, int64_t last)
{
    int rows = 0;
    for (int row = 0; row < ESN_ROWS; row++) {
        int64_t frame = first;
        while (frame <= last && memcmp(example + row * ESN_WIDTH, history_at(frame), ESN_WIDTH))
            frame++;
        rows += frame <= last;
    }
    return 2 * rows > ESN_ROWS;
}

/* Forgets the examples that a class took from these frames. */
static void retract(int label, int64_t first, int64_t last)
{
    int8_t *examples = memory->examples + label * ESN_EXAMPLES * ESN_EXAMPLE_BYTES;
    int32_t kept = 0;
    for (int32_t slot = 0; slot < memory->filled[label]; slot++) {
        const int8_t *example = examples + slot * ESN_EXAMPLE_BYTES;
        if (!came_from(example, first, last))
            memmove(examples + kept++ * ESN_EXAMPLE_BYTES, example, ESN_EXAMPLE_BYTES);
    }
    if (kept < memory->filled[label])
        memory->filled[label] = memory->seen[label] = kept;
}

/* The frames are of one recording. */
static void relabel(int label, int64_t first, int64_t last)
{
    if (live.label != label && first <= live.last && live.last <= last)
        close_run(&live);
    for (int other = 0; other < esn_classes(); other++)
        if (other != label)
            retract(other, first, last);
    for (int64_t frame = first; frame <= last; frame++)
        observe(&late, frame, label, NULL);
    close_run(&late);
}

/* Learns frames of the history as if their label had come with them. */
void esn_label_history(int label, uint32_t begins, uint32_t ends)
{
    const int64_t current_start = esn_stream.recording_start, clock = esn_stream.clock;
    for (int64_t frame = ESN_MAX(0, clock - ESN_HISTORY); frame < clock;) {
        int64_t first = clock, last = -1;
        esn_stream.recording_start = frame;
        do {
            const uint32_t ago = (2 * esn_stream.samples + 1 - stamps[frame % ESN_HISTORY]) / 2;
            if (ends <= ago && ago < begins)
                first = ESN_MIN(first, frame), last = frame;
        } while (++frame < clock && stamps[frame % ESN_HISTORY] % 2 == 0);
        if (first <= last)
            relabel(label, first, last);
    }
    esn_stream.recording_start = current_start;
}
