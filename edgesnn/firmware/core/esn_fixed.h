/* Saturating fixed point. Right shifts of negative numbers must round down, as in GCC and Clang. */
#ifndef ESN_FIXED_H
#define ESN_FIXED_H

#include <stdint.h>
#include <string.h>

/* A number with N bits counts in steps of 2^-N. */
#define ESN_INPUT_BITS 4   /* frames and spikes */
#define ESN_VALUE_BITS 8   /* membranes, scores, presynaptic traces and errors */
#define ESN_FACTOR_BITS 14 /* leaks and other multipliers */
#define ESN_BIAS_BITS 16

#define ESN_SPIKE (1 << ESN_INPUT_BITS)
#define ESN_ONE (1 << ESN_VALUE_BITS)
#define ESN_INT8_LIMIT 127
#define ESN_PRE_LIMIT 4095
#define ESN_VALUE_LIMIT 32767
#define ESN_BIAS_LIMIT 16777215
#define ESN_NO_TARGET (-32768)

#define ESN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define ESN_MAX(a, b) ((a) > (b) ? (a) : (b))

/* For hot loops: inlining makes arguments constant, and a separate function has more registers. */
#ifdef __GNUC__
#define ESN_INLINE static inline __attribute__((always_inline))
#define ESN_NOINLINE static __attribute__((noinline))
#define ESN_LIKELY(condition) __builtin_expect(condition, 1)
#else
#define ESN_INLINE static inline
#define ESN_NOINLINE static
#define ESN_LIKELY(condition) (condition)
#endif

static inline int32_t esn_abs(int32_t x)
{
    return x < 0 ? -x : x;
}

static inline int32_t esn_clip(int32_t x, int32_t limit)
{
    /* Nearly all values pass this one test, whose bound fits in an instruction's immediate. */
    const uint32_t bound = ((uint32_t)limit + 1) / 128 * 127;
    if (ESN_LIKELY((uint32_t)x + bound <= 2 * bound))
        return x;
    return x > limit ? limit : x < -limit ? -limit : x;
}

static inline int32_t esn_clip_wide(int64_t x, int32_t limit)
{
    return x > limit ? limit : x < -limit ? -limit : (int32_t)x;
}

/* NaN becomes the lower limit. */
static inline float esn_clip_float(float x, float limit)
{
    return x > limit ? limit : x >= -limit ? x : -limit;
}

/* (float)x. On a Cortex-M0, the cast would link 4 KiB of double arithmetic. */
static inline float esn_to_float(int64_t x)
{
    float scale = 1;
    for (; x != (int32_t)x; scale *= 2)
        x = x >> 1 | (x & 1); /* keeps a dropped bit, so that the rounding is the cast's */
    return (float)(int32_t)x * scale;
}

static inline int32_t esn_rounded(int32_t x, int bits)
{
    return (x + (INT32_C(1) << (bits - 1))) >> bits;
}

static inline int64_t esn_wide_rounded(int64_t x, int bits)
{
    return (x + (INT64_C(1) << (bits - 1))) >> bits;
}

static inline int64_t esn_floored_mean(int64_t sum, int32_t count)
{
    return sum / count - (sum % count < 0);
}

static inline int64_t esn_scaled(int32_t x, int32_t factor)
{
    return esn_wide_rounded((int64_t)x * factor, ESN_FACTOR_BITS);
}

/* The state has 16 bits and the leak is at most 1, so 32 bits hold their product. */
static inline int32_t esn_integrate(int32_t state, int32_t leak, int32_t drive, int32_t limit)
{
    return esn_clip(esn_rounded(state * leak, ESN_FACTOR_BITS) + drive, limit);
}

/* A running mean: arithmetic until it holds `horizon` scores, and exponential from then on. */
static inline void esn_smooth(const int32_t *scores, int32_t *mean, int count, int32_t age,
                              int32_t horizon)
{
    const int32_t weight = (1 << ESN_FACTOR_BITS) / ESN_MIN(age + 1, horizon);
    for (int c = 0; c < count; c++)
        mean[c] += (int32_t)esn_scaled(scores[c] - mean[c], weight);
}

/* Four bytes from any address. */
static inline uint32_t esn_word(const void *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

#endif
