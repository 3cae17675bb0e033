/* The Fourier transform of one channel of the window, which may have any length.
 *
 * The length is an odd number times a power of two. Transforms of the odd length are worked out
 * directly, and radix-2 butterflies join them.
 */
#include "esn_core.h"

#define PARTS (ESN_WINDOW & -ESN_WINDOW)
#define PART_LENGTH (ESN_WINDOW / PARTS)

static int bit_reversed(int part)
{
    int reversed = 0;
    for (int bit = 1; bit < PARTS; bit *= 2, part /= 2)
        reversed = 2 * reversed + part % 2;
    return reversed;
}

static void transform_part(const float *channel, float level, int part, esn_complex *bins)
{
    const float *turns = esn_model.front_end.turns, *taper = esn_model.front_end.taper;
    const int wanted = ESN_MIN(PART_LENGTH, ESN_WINDOW / 2 + 1);
    for (int n = 0; n < PART_LENGTH; n++) {
        const int at = part + n * PARTS;
        const float value = (channel[at * ESN_CHANNELS] - level) * taper[at];
        for (int k = 0, turn = 0; k < wanted; k++) {
            bins[k].re += value * turns[2 * turn];
            bins[k].im += value * turns[2 * turn + 1];
            turn += n * PARTS;
            turn -= turn >= ESN_WINDOW ? ESN_WINDOW : 0;
        }
    }
}

/* `bins` has room for ESN_WINDOW. The first half, and one more, are the spectrum. */
void esn_spectrum(const float *channel, float level, esn_complex *bins)
{
    memset(bins, 0, ESN_WINDOW * sizeof *bins);
    for (int part = 0; part < PARTS; part++)
        transform_part(channel, level, part, bins + bit_reversed(part) * PART_LENGTH);

    for (int half = PART_LENGTH; half < ESN_WINDOW; half *= 2) {
        for (int k = 0; k < half; k++) {
            const float *turn = esn_model.front_end.turns + k * (ESN_WINDOW / half);
            const float re = turn[0], im = turn[1];
            for (int at = k; at + half < ESN_WINDOW; at += 2 * half) {
                const esn_complex even = bins[at], odd = bins[at + half];
                const esn_complex turned = {odd.re * re - odd.im * im, odd.re * im + odd.im * re};
                bins[at] = (esn_complex){even.re + turned.re, even.im + turned.im};
                bins[at + half] = (esn_complex){even.re - turned.re, even.im - turned.im};
            }
        }
    }
}
