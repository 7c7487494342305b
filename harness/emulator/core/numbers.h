// Bit-level helpers for the instruction tables.
#pragma once

#include <math.h>

#include "wave.h"

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMPED(x, low, high) MIN(MAX(x, low), high)
#define MEDIAN(a, b, c) MAX(MIN(a, b), MIN(MAX(a, b), c))

static inline U32 bits_of(float x) { U32 bits; memcpy(&bits, &x, 4); return bits; }
static inline float float_of(U32 bits) { float x; memcpy(&x, &bits, 4); return x; }
static inline int exponent_of(float x) { return bits_of(x) >> 23 & 255; }

// Of a denormal, only the `kept` bits remain.
static inline float flushed_to(float x, U32 kept) {
  return float_of(bits_of(x) & 0x7f800000 ? bits_of(x) : bits_of(x) & kept);
}

static inline float flushed(float x) { return flushed_to(x, 0x80000000); }

static inline float from_half(U32 half) {
  U32 rest = (half & 0x7fff) << 13;
  float size = rest >= 0x0f800000 ? float_of(rest | 0x7f800000) : float_of(rest) * 0x1p112f;
  return float_of(bits_of(size) | (half & 0x8000) << 16);
}

static inline U32 to_half(float x) {
  U32 sign = bits_of(x) >> 16 & 0x8000, size = bits_of(x) & 0x7fffffff;
  if (size > 0x7f800000) return sign | 0x7e00 | (size >> 13 & 0x3ff);
  if (size >= 0x477ff000) return sign | 0x7c00;
  // Adding 0.5f makes the addition round at the last place of an f16 denormal.
  if (size < 0x38800000) return sign | (bits_of(float_of(size) + 0.5f) & 0x7ff);
  return sign | (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
}

static inline U32 to_half_towards_zero(float x) {
  U32 nearest = to_half(x);
  return nearest - (fabsf(from_half(nearest)) > fabsf(x));
}

static inline U32 to_bfloat(float x) {
  return x != x ? bits_of(x) >> 16 | 0x40 : (bits_of(x) + 0x7fff + (bits_of(x) >> 16 & 1)) >> 16;
}

// For a conversion to an integer: it saturates, and NaN gives 0.
static inline double within(double x, double low, double high) {
  return x == x ? CLAMPED(x, low, high) : 0;
}

static inline float reciprocal(float x) { return 1 / x; }
static inline float reciprocal_root(float x) { return (float)(1 / sqrt(x)); }

// Rounds to odd, so that rounding the result again, to f16, is as good as rounding once.
static inline float sticky(double x) {
  float near = (float)x;
  if (near == x || x != x) return near;
  return float_of((bits_of(near) - (fabsf(near) > fabs(x))) | 1);
}

static inline float fused_half(double a, double b, double c) { return sticky(a * b + c); }

// A number is preferred to a NaN, and -0 is below +0.
#define SMALLER(a, b) ((b) != (b) || (a) < (b) || ((a) == (b) && signbit(a)) ? (a) : (b))
#define LARGER(a, b) ((b) != (b) || (a) > (b) || ((a) == (b) && signbit(b)) ? (a) : (b))
// Floats order as these integers do, which makes the choice one that vectorises.
static inline I32 rank_of(float x) { return bits_of(x) ^ ((I32)bits_of(x) >> 31 & 0x7fffffff); }
static inline float smaller(float a, float b) {
  return (b != b) | ((a == a) & (rank_of(a) < rank_of(b))) ? a : b;
}
static inline float larger(float a, float b) {
  return (b != b) | ((a == a) & (rank_of(a) > rank_of(b))) ? a : b;
}
// These prefer a NaN.
static inline float minimum(float a, float b) { return (a != a) | (b != b) ? NAN : smaller(a, b); }
static inline float maximum(float a, float b) { return (a != a) | (b != b) ? NAN : larger(a, b); }

static inline I32 saturated_i16(I32 x) { return CLAMPED(x, INT16_MIN, INT16_MAX); }
static inline U32 low_bits(U32 count) { return count > 31 ? ~0u : (1u << count) - 1; }
static inline U32 field(U32 x, U32 start, U32 width) { return x >> start & low_bits(width); }

static inline I32 signed_field(I32 x, U32 start, U32 width) {
  U32 spare = 32 - MIN(width, 32);
  return width ? (I32)((U32)(x >> start) << spare) >> spare : 0;
}

static inline U32 reversed(U32 x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}

static inline I32 leading_zeros(U32 x) { return x ? __builtin_clz(x) : -1; }
static inline I32 leading_signs(I32 x) { return leading_zeros(x < 0 ? ~x : x); }
static inline I32 trailing_zeros(U64 x) { return x ? __builtin_ctzll(x) : -1; }
