// Division is scale, a Newton iteration, fmas and fixup. Scaling keeps the iteration clear of
// denormals and overflow; where it changes the quotient, the flag has fmas undo it.
#include <float.h>

#include "../core/vector.h"

static inline int wide_exponent_of(double x) { U64 b; memcpy(&b, &x, 8); return b >> 52 & 2047; }

// LIMITS is the prefix of the type's macros in float.h, and `up` the factor that scales.
#define DIVISION(t, T, Wider, LIMITS, exponent, up)                                           \
  static inline bool is_huge_##t(T below, T above) {                                          \
    return exponent(above) - exponent(below) >= LIMITS##_MAX_EXP * 3 / 4;                     \
  }                                                                                           \
  static inline bool is_tiny_##t(T below, T above) {                                          \
    Wider quotient = (Wider)above / below;                                                    \
    return exponent(below) && quotient < LIMITS##_MIN && quotient > -LIMITS##_MIN;            \
  }                                                                                           \
  static inline T scaled_##t(T x, T below, T above) {                                         \
    if (above == 0 || below == 0) return NAN;                                                 \
    if (is_huge_##t(below, above)) return x == below ? x * up : x;                            \
    if (!exponent(below)) return x * up;                                                      \
    if (fabs(below) > 1 / LIMITS##_MIN)                                                       \
      return x == below || !is_tiny_##t(below, above) ? x / up : x;                           \
    if (is_tiny_##t(below, above)) return x == above ? x * up : x;                            \
    return exponent(above) < LIMITS##_MANT_DIG ? x * up : x;                                  \
  }                                                                                           \
  static inline T unscaled_##t(T a, T b, T c) {                                               \
    T factor = exponent(c) >= LIMITS##_MAX_EXP ? up : 1 / up, near = (T)fma(a, b, c) * factor; \
    return fabs(near) > LIMITS##_MIN ? near : (T)(((Wider)a * b + c) * factor);               \
  }                                                                                           \
  static inline T fixed_up_##t(T quotient, T below, T above) {                                \
    if (!isfinite(below) || !isfinite(above) || below == 0 || above == 0) return above / below; \
    bool vanishes = exponent(below) - exponent(above) > LIMITS##_MAX_EXP + LIMITS##_MANT_DIG - 2; \
    /* An iteration that overflowed has left NaN. */                                          \
    return (T)copysign(vanishes ? 0 : quotient == quotient ? quotient : INFINITY, above / below); \
  }                                                                                           \
  TERNARY_FLAGGED(v_div_scale_##t, T, T, T, T, scaled_##t(a, b, c),                           \
                  b != 0 && c != 0 && (is_huge_##t(b, c) || is_tiny_##t(b, c)))               \
  OP3(v_div_fixup_##t, T, fixed_up_##t(a, b, c))
DIVISION(f32, F32, double, FLT, exponent_of, 0x1p64f)
DIVISION(f64, F64, long double, DBL, wide_exponent_of, 0x1p128)
OP3(v_div_fixup_f16, F16, fixed_up_f32(a, b, c))

// The sources are typed as bits, because this instruction never flushes their denormals.
TERNARY(v_div_fmas_f32, F32, B32, B32, B32,
        mask_at(w, VCC) >> l & 1 ? unscaled_f32(float_of(a), float_of(b), float_of(c))
                                 : fmaf(float_of(a), float_of(b), float_of(c)))
OP3(v_div_fmas_f64, F64, mask_at(w, VCC) >> l & 1 ? unscaled_f64(a, b, c) : fma(a, b, c))
