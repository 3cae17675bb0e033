/* What the board does for each request. A request is checked whole before anything changes. */
#include "esn_core.h"

#define RECORD_BYTES (ESN_REGRESSION ? 2 + 4 * ESN_SLOTS : 12) /* of a decision */
#define RUN_HEAD_BYTES 4
#define ANY_SIZE (-1)

enum {
    HELLO = 1, OPEN, SAMPLES, FRAMES, END_RECORDING, LABEL_PAST, ADD_CLASS, CONSOLIDATE, SAVE,
    STATISTICS, PULL, PUSH, COMMIT
};
enum {
    DONE, UNSUPPORTED, MALFORMED, REPLY_TOO_LONG, OUT_OF_ORDER, NO_SUCH_CLASS, FLASH_FAILED,
    UNFIT_STATE
};

static const int8_t payload_sizes[COMMIT + 1] = {
    [OPEN] = 3, [SAMPLES] = ANY_SIZE, [FRAMES] = ANY_SIZE, [LABEL_PAST] = 10,
    [ADD_CLASS] = ESN_NAME_BYTES, [PULL] = 6, [PUSH] = ANY_SIZE, [COMMIT] = 4,
};

static uint32_t samples_left; /* of the request under way */
static uint32_t pushed;       /* bytes so far; 0 unless a push is under way */

static uint16_t get_u16(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}

static void put(const void *bytes, size_t size)
{
    memcpy(esn_reply_extend(size), bytes, size);
}

static void put_u16(uint32_t value)
{
    put(&value, 2);
}

static void put_u32(uint32_t value)
{
    put(&value, 4);
}

static void put_decision(const esn_decision *decision)
{
    put_u16(samples_left);
    if (ESN_REGRESSION) {
        put(decision->values, sizeof decision->values);
        return;
    }
    put_u16((uint32_t)decision->label);
    put(&decision->margin, sizeof(float));
    put(&decision->confidence, sizeof(float));
}

static int hello(void)
{
    static const uint16_t sizes[] = {ESN_REQUEST_BYTES, ESN_REPLY_BYTES, ESN_CHANNELS,
                                     ESN_WIDTH,         ESN_HOP,         ESN_SLOTS};
    static const uint8_t kinds[] = {ESN_SAMPLE_TYPE, ESN_REGRESSION};
    static const float rate_hz = ESN_RATE_HZ;
    put(esn_model.checksum, sizeof esn_model.checksum);
    put(sizes, sizeof sizes);
    put(kinds, sizeof kinds);
    put_u16(ESN_MIN(ESN_LOOK_BACK, UINT16_MAX));
    put(&rate_hz, sizeof rate_hz);
    put_u32(ESN_STATE_BYTES);
    put_u32(esn_generation);
    put_u32(esn_model.arena.size);
    return DONE;
}

static int open_stream(int learn, int marks, int pretrained)
{
    if (learn > ESN_LEARN_ALL || marks > ESN_MARKS_UNKNOWN || pretrained > 1)
        return MALFORMED;
    esn_open((esn_learn)learn, (esn_marks)marks, pretrained, put_decision);
    return DONE;
}

static uint32_t target_bytes(int label)
{
    return label == 0 ? 4 * ESN_TARGETS : 0;
}

/* Counts the runs' samples into `samples_left`. */
static int check_runs(const uint8_t *runs, uint32_t size, uint32_t sample_bytes, uint32_t hop)
{
    int refusal = DONE;
    samples_left = 0;
    for (uint32_t at = 0; at < size;) {
        if (size - at < RUN_HEAD_BYTES)
            return MALFORMED;
        const uint32_t count = get_u16(runs + at);
        const int label = (int16_t)get_u16(runs + at + 2);
        at += RUN_HEAD_BYTES + target_bytes(label) + count * sample_bytes;
        if (!count || at > size || label < ESN_INFER_ONLY || (ESN_REGRESSION && label > 0))
            return MALFORMED;
        refusal = label >= esn_classes() ? NO_SUCH_CLASS : refusal;
        samples_left += count;
    }
    const bool fits = samples_left <= hop * (ESN_REPLY_ROOM / RECORD_BYTES);
    return refusal || fits ? refusal : REPLY_TOO_LONG;
}

static void take_sample(const uint8_t *values, uint32_t type, int label, const float *targets)
{
    float sample[ESN_CHANNELS];
    for (int channel = 0; channel < ESN_CHANNELS; channel++, values += type) {
        if (type == sizeof(float))
            memcpy(&sample[channel], values, sizeof(float));
        else
            sample[channel] = type == 1 ? (int8_t)*values : (int16_t)get_u16(values);
    }
    esn_sample(sample, label, targets);
}

/* `type` is the size of a sample's values, or 0 for frames. */
static int feed(const uint8_t *runs, uint32_t size, uint32_t type)
{
    const uint32_t sample_bytes = type ? type * ESN_CHANNELS : ESN_WIDTH;
    const int refusal = check_runs(runs, size, sample_bytes, type ? ESN_HOP : 1);
    float targets[ESN_REGRESSION ? ESN_SLOTS : 1];
    while (!refusal && samples_left) {
        const int count = get_u16(runs), label = (int16_t)get_u16(runs + 2);
        memcpy(targets, runs + RUN_HEAD_BYTES, target_bytes(label));
        runs += RUN_HEAD_BYTES + target_bytes(label);
        for (int taken = 0; taken < count; taken++, runs += sample_bytes) {
            samples_left--;
            if (type)
                take_sample(runs, type, label, targets);
            else
                esn_frame((const int8_t *)runs, label, targets);
        }
    }
    samples_left = 0;
    return refusal;
}

static int label_past(int label, uint32_t begins, uint32_t ends)
{
    if (label >= esn_classes())
        return NO_SUCH_CLASS;
    return esn_label_past(label, begins, ends) ? DONE : MALFORMED;
}

static int add_class(const char *name)
{
    if (esn_classes() == ESN_SLOTS)
        return NO_SUCH_CLASS;
    if (!name[0])
        return MALFORMED;
    put_u16((uint32_t)esn_add_class(name));
    return DONE;
}

static int save(void)
{
    if (!esn_save())
        return FLASH_FAILED;
    put_u32(esn_generation);
    return DONE;
}

static int statistics(void)
{
    const uint32_t counts[] = {esn_stream.samples,     (uint32_t)esn_stream.clock, esn_stream.gaps,
                               (uint32_t)esn_head.due, esn_damaged,                esn_repeated};
    put(counts, sizeof counts);
    return DONE;
}

static int pull(uint32_t offset, uint32_t size)
{
    if (offset > ESN_STATE_BYTES || size > ESN_STATE_BYTES - offset)
        return MALFORMED;
    if (size > ESN_REPLY_ROOM)
        return REPLY_TOO_LONG;
    esn_state_read(offset, esn_reply_extend(size), size);
    return DONE;
}

static int push(uint32_t offset, const uint8_t *bytes, uint32_t size)
{
    if (offset && offset != pushed)
        return OUT_OF_ORDER;
    const uint32_t end = offset + size;
    if (end != ESN_STATE_BYTES && (end > ESN_STATE_BYTES || end % ESN_FLASH_UNIT))
        return MALFORMED;
    if (!offset)
        esn_erase_spare();
    esn_write_spare(offset, bytes, size);
    pushed = end;
    return DONE;
}

static int commit(uint32_t crc)
{
    const bool is_complete = pushed == ESN_STATE_BYTES;
    pushed = 0;
    if (!is_complete)
        return OUT_OF_ORDER;
    if (!esn_spare_is_good(crc))
        return UNFIT_STATE;
    if (!esn_seal_spare(crc))
        return FLASH_FAILED;
    esn_boot();
    put_u32(esn_generation);
    return DONE;
}

int esn_work(int kind, const uint8_t *payload, uint32_t size)
{
    if (kind != PUSH && kind != COMMIT)
        pushed = 0;
    if (kind < HELLO || kind > COMMIT)
        return UNSUPPORTED;
    if (SAMPLES <= kind && kind <= SAVE && esn_stream.listener != put_decision)
        return OUT_OF_ORDER;
    if (payload_sizes[kind] != ANY_SIZE && size != (uint32_t)payload_sizes[kind])
        return MALFORMED;

    switch (kind) {
    case HELLO:
        return hello();
    case OPEN:
        return open_stream(payload[0], payload[1], payload[2]);
    case SAMPLES:
        if (!size || (payload[0] != 1 && payload[0] != 2 && payload[0] != 4))
            return MALFORMED;
        return feed(payload + 1, size - 1, payload[0]);
    case FRAMES:
        return feed(payload, size, 0);
    case END_RECORDING:
        esn_end_recording();
        return DONE;
    case LABEL_PAST:
        return label_past(get_u16(payload), esn_word(payload + 2), esn_word(payload + 6));
    case ADD_CLASS:
        return add_class((const char *)payload);
    case CONSOLIDATE:
        esn_consolidate();
        return DONE;
    case SAVE:
        return save();
    case STATISTICS:
        return statistics();
    case PULL:
        return pull(esn_word(payload), get_u16(payload + 4));
    case PUSH:
        return size < 4 ? MALFORMED : push(esn_word(payload), payload + 4, size - 4);
    default:
        return commit(esn_word(payload));
    }
}
