/* Chooses which labelled frames the replay buffer stores.
 *
 * Examples are cut from the history while a segment lasts. Each class has a reservoir of its own,
 * so no class can displace another. An example's index counts through all the reservoirs.
 */
#include "esn_core.h"

#define RAREST_ADMISSION 16 /* however long a segment lasts, one example in this many is stored */

enum { NUMBER, MIDDLE }; /* a recent example's index + 1, and its middle frame modulo 2^32 */

static int8_t *history_at(const esn_context *ctx, int64_t frame)
{
    return ctx->history + frame % ctx->model->rehearsal.history * ctx->model->width;
}

/* Evenly spaced rows of `length` frames of the history. */
void esn_cut_example(const esn_context *ctx, int64_t first, int32_t length, int8_t *example)
{
    const int32_t rows = ctx->model->rehearsal.rows, width = ctx->model->width;
    for (int row = 0; row < rows; row++)
        memcpy(example + row * width, history_at(ctx, first + (2 * row + 1) * length / (2 * rows)),
               (size_t)width);
}

static void store_example(esn_context *ctx, int64_t first, int64_t last, int32_t index)
{
    const esn_model *model = ctx->model;
    int8_t *example = ctx->examples + index * esn_example_bytes(model);
    esn_cut_example(ctx, first, (int32_t)(last - first + 1), example);
    for (int c = 0; c < model->targets; c++)
        ctx->example_targets[index * model->targets + c] = ctx->segment_targets[c];
}

/* The example takes the entry with its number, or else the first free one, or else the oldest. */
static void note_source(esn_context *ctx, uint32_t number, int64_t middle)
{
    uint32_t *chosen = NULL, *entry = ctx->recent_examples;
    int64_t highest = -1;
    for (int at = 0; at < ctx->model->rehearsal.recent_examples; at++, entry += 2) {
        const uint32_t age = (uint32_t)ctx->stream.clock - entry[MIDDLE];
        const int64_t rank =
            entry[NUMBER] == number ? INT64_C(1) << 33 : !entry[NUMBER] ? INT64_C(1) << 32 : age;
        if (rank > highest)
            chosen = entry, highest = rank;
    }
    if (chosen)
        chosen[NUMBER] = number, chosen[MIDDLE] = (uint32_t)middle;
}

/* A quarter of a class's earlier examples stay, in case the lesson is refused. */
static bool must_stay(esn_context *ctx, int label, int32_t at)
{
    const int32_t room = ctx->model->rehearsal.examples;
    const int8_t *fresh = esn_fresh_marks(ctx, label);
    int32_t earlier = 0;
    for (int32_t each = 0; each < room; each++)
        earlier += !fresh[each];
    return !fresh[at] && earlier <= (room + 2) / 4;
}

/* Offers the frames from `first` to the end of the segment to its class's reservoir. */
static void add_example(esn_context *ctx, const esn_segment *segment, int64_t first)
{
    const int32_t room = ctx->model->rehearsal.examples, start = segment->label * room;
    const int64_t last = segment->last, replays = ctx->model->rehearsal.replays;
    int32_t *seen = &ctx->seen[segment->label], *filled = &ctx->filled[segment->label];
    first = ESN_MAX(first, ctx->stream.recording_start);
    first = ESN_MAX(first, last + 1 - ctx->model->rehearsal.longest);
    *seen = ESN_MIN(*seen, room * RAREST_ADMISSION - 1) + 1;
    const bool is_full = *filled >= room;
    const int32_t at = is_full ? esn_random_below(ctx, ESN_MAX(room, *seen)) : (*filled)++;
    if (is_full && at < room && ctx->matching && must_stay(ctx, segment->label, at))
        return;
    if (at < room) {
        store_example(ctx, first, last, start + at);
        note_source(ctx, (uint32_t)(start + at + 1), first + (last - first + 1) / 2);
    }
    if (ctx->model->targets) { /* esn_replay.c says why these differ */
        store_example(ctx, first, last, ESN_NEWEST);
        ctx->counters->pending_replays = ESN_MIN(ctx->counters->pending_replays + 2, replays);
    } else if (at < room && ctx->matching) { /* its replays wait for the end of the lesson */
        esn_fresh_marks(ctx, segment->label)[at] = ctx->matching->lesson_stale[segment->label] = 1;
    } else if (at < room) {
        ctx->counters->pending_replays = replays;
    }
}

/* A segment too short to have given an example gives one now, unless it would hold two classes. */
void esn_close_segment(esn_context *ctx, esn_segment *segment)
{
    if (segment->label < 0)
        return;
    const esn_rehearsal *sizes = &ctx->model->rehearsal;
    const bool continuous = ctx->model->decoding.continuous;
    const int64_t length = segment->last - segment->first + 1;
    const bool follows_another =
        segment->first == segment->earliest && segment->first > ctx->stream.recording_start;
    if (length <= sizes->delay && !(continuous && follows_another)) {
        const bool is_interval = !continuous && length > sizes->span / 4; /* and not a point mark */
        add_example(ctx, segment, segment->last + 1 - (is_interval ? length : sizes->span));
    }
    segment->label = ESN_NO_LABEL;
    segment->earliest = segment->last + 1;
}

/* Takes note of the label of frame `now`, and adds an example that ends there if it is time to. */
static void observe(esn_context *ctx, esn_segment *segment, int64_t now, int label)
{
    const esn_rehearsal *sizes = &ctx->model->rehearsal;
    /* While a recording may yet end, a pause in its labels does not close their segment. */
    const bool may_end =
        !ctx->model->decoding.continuous && now - ctx->stream.recording_start < sizes->delay;
    if (label != segment->label && (label >= 0 || !may_end))
        esn_close_segment(ctx, segment);
    if (label < 0)
        return;
    if (segment->label < 0) {
        segment->label = label;
        segment->first = now;
        /* A new segment displaces older examples, so that a correction always counts. */
        ctx->seen[label] = ESN_MIN(ctx->seen[label], sizes->examples - 1);
    }
    segment->last = now;
    for (int c = 0; c < ctx->model->targets; c++)
        ctx->segment_targets[c] = ctx->pending_targets[c];
    const int64_t age = now - segment->first - sizes->delay;
    if (age >= 0 && age % sizes->spacing == 0)
        add_example(ctx, segment, now - sizes->span + 1);
}

static uint32_t *timestamp_at(const esn_context *ctx, int64_t frame)
{
    return &ctx->timestamps[frame % ctx->model->rehearsal.history];
}

void esn_add_to_history(esn_context *ctx)
{
    memcpy(history_at(ctx, ctx->stream.clock), ctx->frames, (size_t)ctx->model->width);
    *timestamp_at(ctx, ctx->stream.clock) = 2 * ctx->stream.samples + !esn_recording_frames(ctx);
}

void esn_label_newest(esn_context *ctx, int label)
{
    observe(ctx, &ctx->stream.live, ctx->stream.clock - 1, label);
}

/* `last_label` is one that came after the recording's last frame, or none. */
void esn_examples_end_recording(esn_context *ctx, int last_label)
{
    esn_segment *live = &ctx->stream.live;
    if (last_label >= 0 && live->label < 0 && esn_recording_frames(ctx))
        esn_label_newest(ctx, last_label);
    if (!ctx->model->decoding.continuous && live->label >= 0) { /* it labels the whole recording */
        live->last = ctx->stream.clock - 1;
        add_example(ctx, live, live->earliest);
        live->label = ESN_NO_LABEL;
    }
    esn_close_segment(ctx, live);
}

/* The class's later examples move down by one. */
static void remove_example(esn_context *ctx, uint32_t number)
{
    const uint32_t room = (uint32_t)ctx->model->rehearsal.examples, label = (number - 1) / room;
    const size_t size = (size_t)esn_example_bytes(ctx->model);
    const uint32_t last = label * room + (uint32_t)ctx->filled[label];
    int8_t *example = ctx->examples + (number - 1) * size;
    memmove(example, example + size, (last - number) * size);
    ctx->seen[label] = --ctx->filled[label];
    if (ctx->matching) {
        int8_t *marks = ctx->matching->lesson_fresh;
        const uint32_t end = (label + 1) * room;
        memmove(marks + number - 1, marks + number, end - number);
        marks[end - 1] = 0;
        ctx->matching->lesson_stale[label] = 1;
    }
    uint32_t *entry = ctx->recent_examples;
    for (int at = 0; at < ctx->model->rehearsal.recent_examples; at++, entry += 2)
        if (number <= entry[NUMBER] && entry[NUMBER] <= last)
            entry[NUMBER] = entry[NUMBER] == number ? 0 : entry[NUMBER] - 1;
}

/* The highest number of another class's example whose middle frame is one of these, or 0. */
static uint32_t find_mislabelled(const esn_context *ctx, int label, int64_t first, int64_t last)
{
    const esn_rehearsal *sizes = &ctx->model->rehearsal;
    const uint32_t *entry = ctx->recent_examples;
    uint32_t found = 0;
    for (int at = 0; at < sizes->recent_examples; at++, entry += 2)
        if (entry[NUMBER] > found && entry[MIDDLE] - (uint32_t)first <= last - first &&
            (int32_t)(entry[NUMBER] - 1) / sizes->examples != label)
            found = entry[NUMBER];
    return found;
}

/* The frames are of one recording. */
static void relabel(esn_context *ctx, int label, int64_t first, int64_t last)
{
    esn_segment *live = &ctx->stream.live, *late = &ctx->stream.late;
    if (live->label != label && first <= live->last && live->last <= last)
        esn_close_segment(ctx, live);
    for (uint32_t number; (number = find_mislabelled(ctx, label, first, last));)
        remove_example(ctx, number);
    for (int64_t frame = first; frame <= last; frame++)
        observe(ctx, late, frame, label);
    esn_close_segment(ctx, late);
}

/* Learns frames of the history as if their label had come with them. */
void esn_label_history(esn_context *ctx, int label, uint32_t begins, uint32_t ends)
{
    esn_stream *stream = &ctx->stream;
    const int64_t current_start = stream->recording_start, clock = stream->clock;
    for (int64_t frame = ESN_MAX(0, clock - ctx->model->rehearsal.history); frame < clock;) {
        int64_t first = clock, last = -1;
        stream->recording_start = frame;
        do {
            const uint32_t ago = (2 * stream->samples + 1 - *timestamp_at(ctx, frame)) / 2;
            if (ends <= ago && ago < begins)
                first = ESN_MIN(first, frame), last = frame;
        } while (++frame < clock && *timestamp_at(ctx, frame) % 2 == 0);
        if (first <= last)
            relabel(ctx, label, first, last);
    }
    stream->recording_start = current_start;
}
