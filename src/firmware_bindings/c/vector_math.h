/* Arithmetic on vectors that needs no particular instruction set. */
#define SIGN_BIT 0x80000000u
#define ROUNDER 12582912.0f /* adding 1.5 * 2^23 leaves the nearest integer in the low bits */

typedef union {
    floats values;
    words bits;
    ints integers;
    float lane[LANES];
    uint32_t word[LANES];
} view;

INLINE words bits_of(floats x) { return (view){.values = x}.bits; }
INLINE floats from_bits(words x) { return (view){.bits = x}.values; }
INLINE floats splat(float x) { return x - (floats){0}; }
INLINE floats magnitude(floats x) { return from_bits(bits_of(x) & ~SIGN_BIT); }

INLINE floats clip(floats x, float limit) {
    return minimum(maximum(x, splat(-limit)), splat(limit));
}

INLINE floats load(const float *from) {
    floats x;
    __builtin_memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store(float *to, floats x) { __builtin_memcpy(to, &x, sizeof x); }

/* Within 3e-6 for positive normal numbers. Zero gives -127. */
INLINE floats log2_of(floats x) {
    ints exponent = (view){.bits = bits_of(x) - 0x3f3504f3u}.integers >> 23; /* of x sqrt(2) */
    floats f = from_bits(bits_of(x) - ((words)exponent << 23)) - 1.0f;
    floats p = -0.206591743f * f + 0.322154928f;
    p = p * f - 0.367490014f;
    p = p * f + 0.479348008f;
    p = p * f - 0.721131856f;
    p = p * f + 1.44271348f;
    return p * f + CONVERT(exponent, floats);
}

/* Within 3e-6 of itself, for |x| < 125. */
INLINE floats exp2_of(floats x) {
    floats rounded = x + ROUNDER;
    floats f = x - (rounded - ROUNDER);
    floats p = 0.00958285314f * f + 0.0559064267f;
    p = p * f + 0.240240986f;
    p = p * f + 0.693124193f;
    return from_bits(bits_of(p * f + 1.0f) + (bits_of(rounded) << 23));
}

INLINE float dot(const float *a, const float *b, size_t count) {
    floats sums = splat(0);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) sums += load(a + i) * load(b + i);
    float sum = lane_sum(sums);
    for (; i < count; i++) sum += a[i] * b[i];
    return sum;
}
