/* Rehearsal: TESS on remembered examples, one class after another in turn. */
#include "esn_core.h"

#define FULL 256
#define LEAST_JITTER 77 /* of the full amount, before any class has been shown */
#define OLDER_SHARE 4   /* an older reading gets one part in this many of the step size */
#define JITTER_BITS 12
#define REPLAYS_BETWEEN_NOTICES 16

static const esn_memory *const memory = &esn_model.memory;

/* Chooses the noise that is added to every frame of one replay. */
static void shake(int32_t jitter)
{
    const int16_t *noise = memory->noise + esn_draw(ESN_NOISE_LENGTH - ESN_WIDTH);
    const int32_t strength = (2 * esn_draw(2) - 1) * jitter;
    for (int j = 0; j < ESN_WIDTH; j++) {
        const int32_t spread = esn_rounded(memory->jitter[j] * strength, 8);
        memory->replay_noise[j] = (int16_t)esn_rounded(noise[j] * spread, JITTER_BITS);
    }
}

static bool is_turn_of_newest(void)
{
    return ESN_REGRESSION && esn_head.due % 2 == 0;
}

static void update(int frames)
{
    if (ESN_REGRESSION)
        esn_update(frames, 1, is_turn_of_newest() ? 1 : OLDER_SHARE);
    else
        esn_update(frames, (int32_t)esn_head.due, ESN_REPLAYS);
}

static void replay(const int8_t *example, int label, const int32_t *target, int32_t jitter)
{
    int32_t *targets = memory->replay_targets;
    shake(jitter);
    esn_rest(ESN_REPLAY);
    for (int step = 0; step < ESN_STEPS; step++) {
        const int8_t *frame = example + step * ESN_ROWS / ESN_STEPS * ESN_WIDTH;
        const int row = step % ESN_BLOCK;
        const bool teaches = step >= ESN_WARM_UP;
        for (int j = 0; j < ESN_WIDTH; j++)
            esn_model.frames[j] =
                (int8_t)esn_within(frame[j] + memory->replay_noise[j], ESN_INT8_LIMIT);
        for (int c = 0; c < ESN_SLOTS; c++)
            targets[c] =
                !teaches ? ESN_NO_TARGET : ESN_REGRESSION ? target[c] : (c == label) * ESN_ONE;
        esn_forward(ESN_REPLAY);
        esn_gather(targets, row, step);
        if (teaches && (row == ESN_BLOCK - 1 || step == ESN_STEPS - 1))
            update(row + 1);
    }
}

/* Makes up to `most` of the replays that are due.
 *
 * For classes, the step size falls with the number that is left. A regression has to track a
 * drifting sensor, which old readings would hold back: each new reading is replayed once, and then
 * an older one with a smaller step.
 */
void esn_rehearse(int32_t most)
{
    const int groups = ESN_REGRESSION ? 1 : esn_classes();
    int shown = 0;
    for (int group = 0; group < groups; group++)
        shown += memory->filled[group] > 0;
    /* Jitter widens a class's territory, which is fair only as far as the others are there too.
     * Those that are not there hold their ground with the full amount. */
    const int32_t shown_jitter = LEAST_JITTER + (FULL - LEAST_JITTER) * shown / groups;

    for (; most && esn_head.due; most--, esn_head.due--, esn_head.replayed++) {
        const int group = (int)(esn_head.replayed % groups);
        const int32_t filled = memory->filled[group], jitter = filled ? shown_jitter : FULL;
        const bool newest = is_turn_of_newest();
        if (group < ESN_OUTPUTS && !newest && (!filled || esn_draw(FULL) < ESN_ANCHOR_SHARE)) {
            const int32_t slot = group * ESN_ANCHORS + esn_draw(ESN_ANCHORS);
            replay(memory->anchors + slot * ESN_EXAMPLE_BYTES, group,
                   memory->anchor_targets + slot * ESN_TARGETS, jitter);
        } else if (filled) {
            const int32_t slot = newest ? ESN_NEWEST : group * ESN_EXAMPLES + esn_draw(filled);
            replay(memory->examples + slot * ESN_EXAMPLE_BYTES, group,
                   memory->example_targets + slot * ESN_TARGETS, jitter);
        }
        if (esn_head.replayed % REPLAYS_BETWEEN_NOTICES == 0)
            esn_say_busy();
    }
}
