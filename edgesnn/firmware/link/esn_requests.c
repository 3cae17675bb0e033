/* What the board does for each request. A request is checked whole before anything changes. */
#include "esn_wire.h"

#define RUN_HEAD_BYTES 4
#define ANY_SIZE (-1)

enum {
    DONE, UNSUPPORTED, MALFORMED, REPLY_TOO_LONG, OUT_OF_ORDER, NO_SUCH_CLASS, FLASH_FAILED,
    UNFIT_STATE
};

static const int8_t payload_sizes[COMMIT + 1] = {
    [OPEN] = 3, [SAMPLES] = ANY_SIZE, [FRAMES] = ANY_SIZE, [LABEL_PAST] = 10,
    [ADD_CLASS] = ESN_NAME_BYTES, [PULL] = 6, [PUSH] = ANY_SIZE, [COMMIT] = 4,
};

static int refusal_for(int status)
{
    static const uint8_t refusals[1 - ESN_SEND_FAILED] = {
        [-ESN_INVALID] = MALFORMED, [-ESN_NO_SUCH_CLASS] = NO_SUCH_CLASS,
        [-ESN_FLASH_FAILED] = FLASH_FAILED, [-ESN_UNFIT_STATE] = UNFIT_STATE,
    };
    return refusals[-status];
}

static uint16_t get_u16(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] | bytes[1] << 8);
}

static void put(esn_link *link, const void *bytes, size_t size)
{
    memcpy(esn_extend_reply(link, size), bytes, size);
}

static void put_integer(esn_link *link, uint32_t value, size_t size)
{
    put(link, &value, size);
}

static void put_decision(void *user, const esn_decision *decision)
{
    esn_link *link = user;
    const esn_model *model = link->storage->ctx->model;
    const size_t size = model->decision_bytes - 2;
    if (!link->is_working) /* the firmware itself is feeding a stream that a host opened */
        return;
    put_integer(link, link->samples_left, 2);
    model->head->pack_decision(decision, esn_extend_reply(link, size), size);
}

static void send_busy(void *user)
{
    esn_link *link = user;
    if (link->is_working)
        esn_send_notice(link, BUSY, link->sequence);
}

static int hello(esn_link *link, const esn_model *model)
{
    put(link, model->checksum, sizeof model->checksum);
    put_integer(link, model->request_bytes, 2);
    put_integer(link, model->reply_bytes, 2);
    put(link, &model->channels, 2);
    put(link, &model->width, 2);
    put(link, &model->front_end.hop, 2);
    put(link, &model->capacity, 2);
    put_integer(link, model->sample_type, 1);
    put_integer(link, model->head->wire_code, 1);
    put_integer(link, (uint32_t)ESN_MIN(model->rehearsal.look_back, UINT16_MAX), 2);
    put(link, &model->rate_hz, 4);
    put_integer(link, model->state_bytes, 4);
    put_integer(link, link->storage->generation, 4);
    put_integer(link, model->arena_bytes, 4);
    return DONE;
}

/* As at power-on: the saved state is loaded, and no host's stream is open. */
esn_status esn_restart(esn_link *link)
{
    link->storage->ctx->options = (esn_options){.marks = ESN_MARKS_UNKNOWN};
    return esn_load(link->storage);
}

static int open_stream(esn_link *link, int learn, int marks, int pretrained)
{
    if (learn > ESN_LEARN_ALL || marks > ESN_MARKS_UNKNOWN || pretrained > 1)
        return MALFORMED;
    esn_context *ctx = link->storage->ctx;
    if (pretrained)
        esn_reset(ctx);
    else if (esn_restart(link) == ESN_FLASH_FAILED)
        return FLASH_FAILED;
    ctx->options = (esn_options){(esn_learn)learn, (esn_marks)marks, put_decision, send_busy, link};
    return DONE;
}

static uint32_t target_bytes(const esn_model *model, int label)
{
    return label == 0 ? sizeof(float) * (uint32_t)model->targets : 0;
}

/* Counts the runs' samples into `samples_left`. */
static int check_runs(esn_link *link, const uint8_t *runs, uint32_t size, uint32_t sample_bytes)
{
    const esn_context *ctx = link->storage->ctx;
    int refusal = DONE;
    for (uint32_t at = 0; at < size;) {
        if (size - at < RUN_HEAD_BYTES)
            return MALFORMED;
        const uint32_t count = get_u16(runs + at);
        const int label = (int16_t)get_u16(runs + at + 2);
        const esn_status status = esn_check_label(ctx, label);
        at += RUN_HEAD_BYTES + target_bytes(ctx->model, label) + count * sample_bytes;
        if (!count || at > size || label < ESN_INFER_ONLY || status == ESN_INVALID)
            return MALFORMED;
        refusal = status ? NO_SUCH_CLASS : refusal;
        link->samples_left += count;
    }
    return refusal;
}

static const float *unpack_sample(esn_link *link, const uint8_t *values, uint32_t type, int count)
{
    for (int channel = 0; channel < count; channel++, values += type) {
        if (type == sizeof(float))
            memcpy(&link->sample[channel], values, sizeof(float));
        else
            link->sample[channel] = type == 1 ? (int8_t)*values : (int16_t)get_u16(values);
    }
    return link->sample;
}

/* `type` is the size of a sample's values, or 0 for frames. */
static int feed(esn_link *link, const uint8_t *runs, uint32_t size, uint32_t type)
{
    esn_context *ctx = link->storage->ctx;
    const esn_model *model = ctx->model;
    const uint32_t sample_bytes = type ? type * (uint32_t)model->channels : (uint32_t)model->width;
    const uint32_t most_decisions = (model->reply_bytes - OVERHEAD) / model->decision_bytes;
    int refusal = check_runs(link, runs, size, sample_bytes);
    if (!refusal && link->samples_left > (type ? model->front_end.hop : 1) * most_decisions)
        refusal = REPLY_TOO_LONG;
    while (!refusal && link->samples_left) {
        const int count = get_u16(runs), label = (int16_t)get_u16(runs + 2);
        memcpy(link->targets, runs + RUN_HEAD_BYTES, target_bytes(model, label));
        runs += RUN_HEAD_BYTES + target_bytes(model, label);
        for (int taken = 0; taken < count; taken++, runs += sample_bytes) {
            link->samples_left--;
            if (type)
                esn_sample(ctx, unpack_sample(link, runs, type, model->channels), label,
                           link->targets);
            else
                esn_frame(ctx, (const int8_t *)runs, label, link->targets);
        }
    }
    link->samples_left = 0;
    return refusal;
}

static int add_class(esn_link *link, const uint8_t *field)
{
    char name[ESN_NAME_BYTES + 1] = {0};
    const int label = esn_add_class(link->storage->ctx, memcpy(name, field, ESN_NAME_BYTES));
    if (label < 0)
        return refusal_for(label);
    put_integer(link, (uint32_t)label, 2);
    return DONE;
}

static esn_status erase_spare(esn_link *link)
{
    send_busy(link);
    const esn_status status = esn_erase_spare(link->storage);
    send_busy(link);
    return status;
}

static int save(esn_link *link)
{
    if (erase_spare(link) || esn_save_to_spare(link->storage))
        return FLASH_FAILED;
    put_integer(link, link->storage->generation, 4);
    return DONE;
}

static int statistics(esn_link *link, const esn_context *ctx)
{
    const uint32_t counts[] = {ctx->stream.samples, (uint32_t)ctx->stream.clock, ctx->stream.gaps,
                               (uint32_t)ctx->counters->pending_replays, link->damaged,
                               link->repeated};
    put(link, counts, sizeof counts);
    return DONE;
}

static int pull(esn_link *link, const esn_context *ctx, uint32_t offset, uint32_t size)
{
    if (offset > ctx->model->state_bytes || size > ctx->model->state_bytes - offset)
        return MALFORMED;
    if (size > ctx->model->reply_bytes - OVERHEAD)
        return REPLY_TOO_LONG;
    esn_read_state(ctx, offset, esn_extend_reply(link, size), size);
    return DONE;
}

static int push(esn_link *link, uint32_t offset, const uint8_t *bytes, uint32_t size)
{
    const uint32_t end = offset + size, state_bytes = link->storage->ctx->model->state_bytes;
    if (offset && offset != link->pushed)
        return OUT_OF_ORDER;
    if (end != state_bytes && (end > state_bytes || end % ESN_FLASH_UNIT))
        return MALFORMED;
    link->pushed = 0;
    if ((!offset && erase_spare(link)) || esn_write_spare(link->storage, offset, bytes, size))
        return FLASH_FAILED;
    link->pushed = end;
    return DONE;
}

static int commit(esn_link *link, uint32_t crc)
{
    const bool is_complete = link->pushed == link->storage->ctx->model->state_bytes;
    link->pushed = 0;
    if (!is_complete)
        return OUT_OF_ORDER;
    const esn_status status = esn_commit(link->storage, crc);
    if (status)
        return refusal_for(status);
    put_integer(link, link->storage->generation, 4);
    esn_restart(link); /* if a read fails now, the next OPEN loads again */
    return DONE;
}

/* Returns a refusal, or DONE. */
int esn_handle_request(esn_link *link, int kind, const uint8_t *payload, uint32_t size)
{
    esn_context *ctx = link->storage->ctx;
    if (kind != PUSH && kind != COMMIT)
        link->pushed = 0;
    if (kind < HELLO || kind > COMMIT)
        return UNSUPPORTED;
    if (SAMPLES <= kind && kind <= SAVE && ctx->options.on_decision != put_decision)
        return OUT_OF_ORDER;
    if (payload_sizes[kind] != ANY_SIZE && size != (uint32_t)payload_sizes[kind])
        return MALFORMED;

    switch (kind) {
    case HELLO:
        return hello(link, ctx->model);
    case OPEN:
        return open_stream(link, payload[0], payload[1], payload[2]);
    case SAMPLES:
        if (!size || (payload[0] != 1 && payload[0] != 2 && payload[0] != 4))
            return MALFORMED;
        return feed(link, payload + 1, size - 1, payload[0]);
    case FRAMES:
        return feed(link, payload, size, 0);
    case END_RECORDING:
        esn_end_recording(ctx);
        return DONE;
    case LABEL_PAST:
        return refusal_for(
            esn_label_past(ctx, get_u16(payload), esn_word(payload + 2), esn_word(payload + 6)));
    case ADD_CLASS:
        return add_class(link, payload);
    case CONSOLIDATE:
        esn_consolidate(ctx);
        return DONE;
    case SAVE:
        return save(link);
    case STATISTICS:
        return statistics(link, ctx);
    case PULL:
        return pull(link, ctx, esn_word(payload), get_u16(payload + 4));
    case PUSH:
        return size < 4 ? MALFORMED : push(link, esn_word(payload), payload + 4, size - 4);
    default:
        return commit(link, esn_word(payload));
    }
}
