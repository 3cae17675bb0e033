/* The Fourier transform of one channel of the window, which may have any length.
 *
 * The length is an odd number times a power of two. Transforms of the odd length are computed
 * directly, and radix-2 butterflies join them.
 */
#include "esn_core.h"

/* `bins` has room for the window. The first half, and one more, are the spectrum. */
void esn_spectrum(const esn_context *ctx, int channel, float level, esn_complex *bins)
{
    const esn_front_end *front = &ctx->model->front_end;
    const int length = front->window, parts = length & -length, odd_length = length / parts;
    const int wanted = ESN_MIN(odd_length, length / 2 + 1), channels = ctx->model->channels;
    const float *twiddles = front->twiddles, *samples = ctx->window + channel;
    memset(bins, 0, (size_t)length * sizeof *bins);
    for (int part = 0, reversed = 0; part < parts; part++) {
        esn_complex *out = bins + reversed * odd_length;
        for (int at = part; at < length; at += parts) {
            const float value = (samples[at * channels] - level) * front->taper[at];
            for (int k = 0, angle = 0; k < wanted; k++) {
                out[k].re += value * twiddles[2 * angle];
                out[k].im += value * twiddles[2 * angle + 1];
                angle += at - part;
                angle -= angle >= length ? length : 0;
            }
        }
        /* Adds 1 in bit-reversed order. */
        for (int bit = parts / 2; bit && !((reversed ^= bit) & bit);)
            bit /= 2;
    }

    for (int half = odd_length; half < length; half *= 2) {
        for (int k = 0; k < half; k++) {
            const float *twiddle = twiddles + k * (length / half);
            const float re = twiddle[0], im = twiddle[1];
            for (int at = k; at + half < length; at += 2 * half) {
                const esn_complex even = bins[at], odd = bins[at + half];
                const esn_complex turned = {odd.re * re - odd.im * im, odd.re * im + odd.im * re};
                bins[at] = (esn_complex){even.re + turned.re, even.im + turned.im};
                bins[at + half] = (esn_complex){even.re - turned.re, even.im - turned.im};
            }
        }
    }
}
