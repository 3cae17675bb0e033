/* The features of one window of samples. Energies are logarithmic, so a gain becomes an offset. */
#include <math.h>

#include "esn_core.h"

#define SLOPE_FLOOR 1e-3f /* added to a normalised channel's mean squared slope, which may be 0 */

typedef struct {
    float level, variance;
    float to_unit;       /* the factor that gives the channel a variance of 1 */
    float to_unit_slope; /* the same for its slope */
} moments;

static inline float sample(const esn_context *ctx, int channel, int time)
{
    return ctx->window[time * ctx->model->channels + channel];
}

static inline float slope(const esn_context *ctx, int channel, int time)
{
    return sample(ctx, channel, time) - sample(ctx, channel, time - 1);
}

static inline float square(float x)
{
    return x * x;
}

static moments moments_of(const esn_context *ctx, int channel)
{
    const esn_front_end *front = &ctx->model->front_end;
    float sum = 0, squares = 0, slopes = 0;
    for (int t = 0; t < front->window; t++)
        sum += sample(ctx, channel, t);
    const float level = sum / (float)front->window;
    for (int t = 0; t < front->window; t++)
        squares += square(sample(ctx, channel, t) - level);
    const float variance = squares / (float)front->window + front->floor[channel];
    const float to_unit = 1 / sqrtf(variance);
    for (int t = 1; front->lead && t < front->window; t++)
        slopes += square(slope(ctx, channel, t) * to_unit);
    const float rms_slope = sqrtf(slopes / (float)ESN_MAX(front->window - 1, 1) + SLOPE_FLOOR);
    return (moments){level, variance, to_unit, to_unit / rms_slope};
}

static float *band_energies(const esn_front_end *front, int channel, const esn_complex *bins,
                            float *features)
{
    const float *share = front->band_shares;
    for (int band = 0; band < front->bands; band++) {
        float energy = 0;
        for (int k = front->band_bins[2 * band]; k < front->band_bins[2 * band + 1]; k++)
            energy += (square(bins[k].re) + square(bins[k].im)) * *share++;
        *features++ = logf(energy + front->floor[channel] / (float)front->bands);
    }
    return features;
}

static float correlation(const esn_context *ctx, const moments *of, int a, int b)
{
    const int window = ctx->model->front_end.window;
    float sum = 0;
    for (int t = 0; t < window; t++)
        sum += (sample(ctx, a, t) - of[a].level) * (sample(ctx, b, t) - of[b].level);
    return sum * of[a].to_unit * of[b].to_unit / (float)window;
}

/* Half the correlation of channel a's slope with channel b. */
static float lead(const esn_context *ctx, const moments *of, int a, int b)
{
    const int window = ctx->model->front_end.window;
    float sum = 0;
    for (int t = 1; t < window; t++)
        sum += slope(ctx, a, t) * (sample(ctx, b, t) - of[b].level);
    return sum * of[a].to_unit_slope * of[b].to_unit / (float)(2 * window);
}

void esn_extract_features(esn_context *ctx, float *features)
{
    const esn_front_end *front = &ctx->model->front_end;
    const int channels = ctx->model->channels;
    esn_complex *bins = (esn_complex *)ctx->front_end_scratch;
    moments *of = (moments *)(bins + front->window);
    for (int a = 0; a < channels; a++) {
        of[a] = moments_of(ctx, a);
        esn_spectrum(ctx, a, of[a].level, bins);
        features = band_energies(front, a, bins, features);
    }
    for (int a = 0; front->level && a < channels; a++)
        *features++ = of[a].level;
    for (int a = 0; front->power && a < channels; a++)
        *features++ = logf(of[a].variance);
    for (int a = 0; front->correlation && a < channels; a++)
        for (int b = a + 1; b < channels; b++)
            *features++ = correlation(ctx, of, a, b);
    for (int a = 0; front->lead && a < channels; a++)
        for (int b = a + 1; b < channels; b++)
            *features++ = lead(ctx, of, a, b) - lead(ctx, of, b, a);
}
