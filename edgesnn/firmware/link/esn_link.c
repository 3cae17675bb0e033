/* Which requests are new, and which are only repeated. */
#include "esn_wire.h"

esn_status esn_link_init(esn_link *link, esn_storage *storage, float *buffer)
{
    const esn_model *model = storage->ctx->model;
    *link = (esn_link){.storage = storage, .sample = buffer, .targets = buffer + model->channels};
    link->request = (uint8_t *)(link->targets + model->targets);
    link->reply = link->request + model->request_bytes;
    return esn_restart(link);
}

static void prepare_reply(esn_link *link, int kind, uint32_t size)
{
    memcpy(link->reply, link->request, HEAD_BYTES);
    link->reply_size = HEAD_BYTES;
    link->is_working = true;
    const int refusal = esn_handle_request(link, kind, link->request + HEAD_BYTES, size - OVERHEAD);
    link->is_working = false;
    if (refusal)
        *esn_extend_reply(link, 1) = (uint8_t)refusal;
    link->reply[1] = (uint8_t)(refusal ? REFUSED : kind + REPLY);
}

static void answer(esn_link *link, uint32_t size)
{
    const int kind = link->request[1];
    const uint16_t sequence = (uint16_t)(link->request[2] | link->request[3] << 8);
    const bool greeted = link->reply_size > 0, understood = link->request[0] == VERSION;
    if (kind >= FIRST_NON_REQUEST) /* an echo */
        return;
    if (understood && (kind == HELLO || (greeted && sequence == (uint16_t)(link->sequence + 1)))) {
        link->sequence = sequence;
        prepare_reply(link, kind, size);
    } else if (understood && greeted && sequence == link->sequence) {
        link->repeated++;
    } else {
        esn_send_notice(link, LOST, sequence);
        return;
    }
    esn_send_message(link, link->reply, link->reply_size);
}

esn_status esn_link_receive(esn_link *link, uint8_t byte)
{
    link->send_failed = false;
    const uint32_t size = esn_receive_packet(link, byte);
    if (size)
        answer(link, size);
    return link->send_failed ? ESN_SEND_FAILED : ESN_OK;
}
