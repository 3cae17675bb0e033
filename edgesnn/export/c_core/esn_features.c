/* What one window of samples is described by. Energies are logarithmic, so a gain is an offset. */
#include <math.h>

#include "esn_core.h"

#define STILL 1e-3f /* added to a normalised channel's mean squared step, which may be zero */

typedef struct {
    float level, variance;
    float to_unit;       /* the factor that gives the channel a variance of 1 */
    float to_unit_slope; /* and its steps */
} moments;

static const esn_front_end *const front = &esn_model.front_end;

static inline float sample(int channel, int time)
{
    return front->window[time * ESN_CHANNELS + channel];
}

static inline float step_to(int channel, int time)
{
    return sample(channel, time) - sample(channel, time - 1);
}

static inline float square(float x)
{
    return x * x;
}

static moments moments_of(int channel)
{
    float sum = 0, squares = 0, steps = 0;
    for (int t = 0; t < ESN_WINDOW; t++)
        sum += sample(channel, t);
    const float level = sum / ESN_WINDOW;
    for (int t = 0; t < ESN_WINDOW; t++)
        squares += square(sample(channel, t) - level);
    const float variance = squares / ESN_WINDOW + front->floor[channel];
    const float to_unit = 1 / sqrtf(variance);
    for (int t = 1; ESN_LEAD && t < ESN_WINDOW; t++)
        steps += square(step_to(channel, t) * to_unit);
    const float slope = sqrtf(steps / ESN_MAX(ESN_WINDOW - 1, 1) + STILL);
    return (moments){level, variance, to_unit, to_unit / slope};
}

static float *band_energies(int channel, const esn_complex *bins, float *features)
{
    const float *share = front->band_shares;
    for (int band = 0; band < ESN_BANDS; band++) {
        float energy = 0;
        for (int k = front->band_bins[2 * band]; k < front->band_bins[2 * band + 1]; k++)
            energy += (square(bins[k].re) + square(bins[k].im)) * *share++;
        *features++ = logf(energy + front->floor[channel] / ESN_MAX(ESN_BANDS, 1));
    }
    return features;
}

static float correlation(const moments *of, int a, int b)
{
    float sum = 0;
    for (int t = 0; t < ESN_WINDOW; t++)
        sum += (sample(a, t) - of[a].level) * (sample(b, t) - of[b].level);
    return sum * of[a].to_unit * of[b].to_unit / ESN_WINDOW;
}

/* How far channel a's slope foretells channel b. */
static float ahead(const moments *of, int a, int b)
{
    float sum = 0;
    for (int t = 1; t < ESN_WINDOW; t++)
        sum += step_to(a, t) * (sample(b, t) - of[b].level);
    return sum * of[a].to_unit_slope * of[b].to_unit / (2 * ESN_WINDOW);
}

void esn_measure(float *features)
{
    esn_complex *bins = (esn_complex *)front->scratch;
    moments *of = (moments *)(bins + ESN_WINDOW);
    for (int a = 0; a < ESN_CHANNELS; a++) {
        of[a] = moments_of(a);
        esn_spectrum(front->window + a, of[a].level, bins);
        features = band_energies(a, bins, features);
    }
    for (int a = 0; ESN_LEVEL && a < ESN_CHANNELS; a++)
        *features++ = of[a].level;
    for (int a = 0; ESN_POWER && a < ESN_CHANNELS; a++)
        *features++ = logf(of[a].variance);
    for (int a = 0; ESN_CORRELATION && a < ESN_CHANNELS; a++)
        for (int b = a + 1; b < ESN_CHANNELS; b++)
            *features++ = correlation(of, a, b);
    for (int a = 0; ESN_LEAD && a < ESN_CHANNELS; a++)
        for (int b = a + 1; b < ESN_CHANNELS; b++)
            *features++ = ahead(of, a, b) - ahead(of, b, a);
}
