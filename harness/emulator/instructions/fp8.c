// Conversions from and to floats of 8 bits.
#include "fp8.h"

static bool has_fnuz(const Wave *w) { return w->kernel->family == CDNA3; }
static int bias_of(int fraction_bits, bool is_fnuz) { return (64 >> fraction_bits) - 1 + is_fnuz; }

static U32 largest_code(int fraction_bits, bool is_fnuz) {
  return is_fnuz ? 0x7f : fraction_bits == FP8_FRACTION ? 0x7e : 0x7b;
}

static float value_of_code(U32 code, int fraction_bits, bool is_fnuz) {
  U32 size = code & 0x7f, exponent = size >> fraction_bits;
  float sign = code & 0x80 ? -1 : 1;
  if (is_fnuz && code == 0x80) return NAN;
  if (size > largest_code(fraction_bits, is_fnuz)) return size == 0x7c ? sign * INFINITY : NAN;
  U32 significand = (size & low_bits(fraction_bits)) | (exponent > 0) << fraction_bits;
  return ldexpf(sign * significand,
                (int)MAX(exponent, 1) - bias_of(fraction_bits, is_fnuz) - fraction_bits);
}

static F32 values[2][2][256];

__attribute__((constructor)) static void list_values(void) {
  for (int i = 0; i < 4 * 256; i++)
    values[i >> 9][i >> 8 & 1][i & 255] =
        value_of_code(i & 255, BF8_FRACTION + (i >> 8 & 1), i >> 9);
}

const F32 *fp8_values(const Wave *w, int fraction_bits) {
  return values[has_fnuz(w)][fraction_bits - BF8_FRACTION];
}

// Rounds to nearest even. It does not saturate: overflow gives infinity, or NaN if there is none.
static U32 code_of(float x, int fraction_bits, bool is_fnuz) {
  int bias = bias_of(fraction_bits, is_fnuz), dropped = 23 - fraction_bits;
  U32 sign = bits_of(x) >> 24 & 0x80, size = bits_of(x) & 0x7fffffff;
  U32 largest = largest_code(fraction_bits, is_fnuz);
  U32 code = exponent_of(x) <= 127 - bias
                 ? (U32)rintf(fabsf(x) * (1 << (bias - 1 + fraction_bits)))
                 : ((size + low_bits(dropped - 1) + (size >> dropped & 1)) >> dropped) -
                       ((127 - bias) << fraction_bits);
  if (is_fnuz) return code > largest ? 0x80 : code ? sign | code : 0;
  return sign | (x != x ? 0x7f : MIN(code, largest + 1));
}

#define CONVERSIONS(name, bits)                                                              \
  UNARY(v_cvt_f32_##name, F32, U32, fp8_values(w, bits)[a & 255])                            \
  UNARY(v_cvt_pk_f32_##name, U64, U16,                                                       \
        bits_of(fp8_values(w, bits)[a & 255]) | (U64)bits_of(fp8_values(w, bits)[a >> 8]) << 32) \
  BINARY(v_cvt_pk_##name##_f32, U16, F32, F32,                                               \
         code_of(a, bits, has_fnuz(w)) | code_of(b, bits, has_fnuz(w)) << 8)
CONVERSIONS(fp8, FP8_FRACTION)
CONVERSIONS(bf8, BF8_FRACTION)
