/* Measures the unchanged core on the emulator, through the linker's --wrap.
 *
 * The figures follow the statistics as extra words: the deepest stack in bytes, and then a `cost`
 * of each kind. They count from the last OPEN, the stack apart.
 */
#include "link/esn_wire.h"

typedef struct {
    uint32_t control, reload, value;
} timer;

#define SYSTICK ((volatile timer *)0xE000E010)
#define TICK_MASK 0xFFFFFFu
#define PAINT 0x5AC3A53Cu

enum { RUN_FROM_CORE_CLOCK = 5 };
/* A DECISION is that on a recording. A CALL is all of one that takes a frame, ends a recording
 * or consolidates. */
enum { FRONT_END, INFERENCE, LEARNING, DECISION, CALL, KINDS };

typedef struct {
    uint32_t frames, ticks, worst; /* the worst is in ticks a frame */
} cost;

extern uint32_t bss_end[], stack_top[];
static cost costs[KINDS];
static uint32_t ticks_so_far; /* of the frame or the block under way */
static uint32_t elapsed, last_value;

#define WRAPPED(type, name, parameters) \
    type __real_##name parameters;      \
    type __wrap_##name parameters

/* In ticks. SysTick has only 24 bits, but during long work it is read at every step. */
static uint32_t now(void)
{
    const uint32_t value = SYSTICK->value;
    elapsed += (last_value - value) & TICK_MASK;
    last_value = value;
    return elapsed;
}

#define TIMED(call)                    \
    do {                               \
        const uint32_t start = now();  \
        call;                          \
        ticks_so_far += now() - start; \
    } while (0)

/* For a call with timed parts, which are charged to their own kinds too. */
#define CHARGED(kind, call)           \
    do {                              \
        const uint32_t start = now(); \
        call;                         \
        ticks_so_far = now() - start; \
        charge(kind, 1);              \
    } while (0)

static void charge(int kind, uint32_t frames)
{
    costs[kind].frames += frames;
    costs[kind].ticks += ticks_so_far;
    costs[kind].worst = ESN_MAX(costs[kind].worst, ticks_so_far / frames);
    ticks_so_far = 0;
}

WRAPPED(int, main, (void))
{
    uint32_t *stack;
    __asm__ volatile("mov %0, sp" : "=r"(stack));
    for (volatile uint32_t *word = bss_end; word < stack; word++)
        *word = PAINT;
    SYSTICK->reload = TICK_MASK;
    SYSTICK->control = RUN_FROM_CORE_CLOCK;
    return __real_main();
}

WRAPPED(const float *, esn_next_frame, (esn_context *ctx))
{
    const float *frame;
    TIMED(frame = __real_esn_next_frame(ctx));
    charge(FRONT_END, 1);
    return frame;
}

WRAPPED(void, esn_forward, (esn_context *ctx, esn_neuron_state state))
{
    TIMED(__real_esn_forward(ctx, state));
}

WRAPPED(bool, esn_decode, (esn_context *ctx, esn_decision *decision))
{
    bool decided;
    TIMED(decided = __real_esn_decode(ctx, decision));
    charge(INFERENCE, 1);
    return decided;
}

WRAPPED(void, esn_accumulate_update, (esn_context *ctx, int row, int age))
{
    TIMED(__real_esn_accumulate_update(ctx, row, age));
}

WRAPPED(void, esn_apply_updates, (esn_context *ctx, int frames, int32_t part, int32_t whole))
{
    TIMED(__real_esn_apply_updates(ctx, frames, part, whole));
    charge(LEARNING, (uint32_t)frames);
}

/* The forward passes that check a lesson are neither inference nor learning. */
WRAPPED(void, esn_sum_scores, (esn_context *ctx, const int8_t *example, int64_t *sums))
{
    __real_esn_sum_scores(ctx, example, sums);
    ticks_so_far = 0;
}

WRAPPED(bool, esn_decode_recording, (esn_context *ctx, esn_decision *decision))
{
    bool decided;
    CHARGED(DECISION, decided = __real_esn_decode_recording(ctx, decision));
    return decided;
}

WRAPPED(void, esn_frame, (esn_context *ctx, const int8_t *frame, int label, const float *targets))
{
    CHARGED(CALL, __real_esn_frame(ctx, frame, label, targets));
}

WRAPPED(void, esn_end_recording, (esn_context *ctx))
{
    CHARGED(CALL, __real_esn_end_recording(ctx));
}

WRAPPED(void, esn_consolidate, (esn_context *ctx))
{
    CHARGED(CALL, __real_esn_consolidate(ctx));
}

/* Waiting for the UART to take a BUSY is no work of the core's. */
WRAPPED(void, esn_send_notice, (esn_link *link, int kind, uint16_t sequence))
{
    now();
    __real_esn_send_notice(link, kind, sequence);
    last_value = SYSTICK->value;
}

static uint32_t deepest_stack(void)
{
    const uint32_t *word = bss_end;
    while (*word == PAINT)
        word++;
    return (uint32_t)(stack_top - word) * sizeof *word;
}

WRAPPED(int, esn_handle_request, (esn_link *link, int kind, const uint8_t *payload, uint32_t size))
{
    const int refusal = __real_esn_handle_request(link, kind, payload, size);
    if (kind == OPEN)
        memset(costs, 0, sizeof costs);
    if (kind == STATISTICS && !refusal) {
        const uint32_t stack = deepest_stack();
        memcpy(esn_extend_reply(link, sizeof stack), &stack, sizeof stack);
        memcpy(esn_extend_reply(link, sizeof costs), costs, sizeof costs);
    }
    return refusal;
}
