/* Follows a sensor's offset and gain without labels, where that is safe.
 *
 * A stream's mean says little about the sensor while one class dominates it. So unlabelled frames
 * are gathered in episodes, and an episode moves the offset only as far as the model's own
 * decisions show it to hold every class.
 */
#include "esn_core.h"

#define NO_TRUST 0.5f /* balance: how much of an even share of votes the classes have */
#define FULL_TRUST 0.7f
#define SLACK 0.02f /* of balance, within which it counts as the episode's best */
#define CALIBRATION_NOISE 0.5f /* a short calibration's means may be this far off with no drift */
#define LEAST_FRAMES_PER_CLASS 16
#define EPISODE_PER_CLASS ESN_MAX(30 * ESN_RATE_HZ / ESN_HOP, 256) /* frames */

enum { FRAMES, BEST_BALANCE };

static const esn_drift *const drift = &esn_model.drift;

void esn_drift_take(const float *frame)
{
    for (int j = 0; j < ESN_WIDTH; j++)
        drift->total[j] += frame[j];
    drift->progress[FRAMES]++;
}

void esn_drift_restart(void)
{
    memcpy(drift->base, drift->offset, ESN_WIDTH * sizeof(float));
    memset(drift->total, 0, ESN_WIDTH * sizeof(float));
    memset(drift->votes, 0, ESN_SLOTS * sizeof(float));
    drift->progress[FRAMES] = drift->progress[BEST_BALANCE] = 0;
}

static float column_mean(const int8_t *column, int32_t examples)
{
    int32_t sum = 0;
    for (int32_t row = 0; row < examples * ESN_ROWS; row++)
        sum += column[row * ESN_WIDTH];
    return (float)sum / (float)(examples * ESN_ROWS * ESN_SPIKE);
}

/* Of input j: from the user's examples where there are any, else from anchors. */
static float class_mean(int label, int j)
{
    const esn_memory *memory = &esn_model.memory;
    if (memory->filled[label])
        return column_mean(memory->examples + label * ESN_EXAMPLES * ESN_EXAMPLE_BYTES + j,
                           memory->filled[label]);
    if (label < ESN_OUTPUTS)
        return column_mean(memory->anchors + label * ESN_ANCHORS * ESN_EXAMPLE_BYTES + j,
                           ESN_ANCHORS);
    return 0;
}

static bool is_calibrated(void)
{
    for (int c = 0; c < ESN_SLOTS; c++)
        if (esn_model.memory.filled[c])
            return true;
    return false;
}

void esn_drift_review(void)
{
    const int classes = esn_classes();
    const float frames = drift->progress[FRAMES], even = 1 / (float)classes;
    float votes = 0, balance = 0;
    for (int c = 0; c < classes; c++)
        votes += drift->votes[c];
    if (frames < (float)(LEAST_FRAMES_PER_CLASS * classes) || votes == 0)
        return;
    for (int c = 0; c < classes; c++)
        balance += ESN_MIN(drift->votes[c] / votes, even);

    /* Only the episode's best balance counts, or a class that lingers would drag the mean. */
    const float best = drift->progress[BEST_BALANCE];
    if (balance > NO_TRUST && balance >= best - SLACK) {
        const float trust = ESN_MIN(1, (balance - NO_TRUST) / (FULL_TRUST - NO_TRUST));
        drift->progress[BEST_BALANCE] = ESN_MAX(balance, best);
        for (int j = 0; j < ESN_WIDTH; j++) {
            float change = drift->total[j] / frames - drift->base[j];
            /* The true mix of classes lies between an even one and the one that was decided. */
            for (int c = 0; c < classes; c++)
                change -= (drift->votes[c] / votes + 3 * even) / 4 * class_mean(c, j);
            if (is_calibrated())
                change -= esn_float_within(change, CALIBRATION_NOISE);
            drift->offset[j] = drift->base[j] + trust * change;
        }
    }
    if (frames >= EPISODE_PER_CLASS * (float)classes)
        esn_drift_restart();
}
