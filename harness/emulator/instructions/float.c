// Vector floating-point arithmetic. f16 is computed in f32, which rounds sums and products alike.
#include "../core/vector.h"

static inline float median(float a, float b, float c) {
  if (a != a || b != b || c != c) return smaller(smaller(a, b), c);
  return larger(smaller(a, b), smaller(larger(a, b), c));
}

static inline int frexp_exponent(double x) {
  int exponent = 0;
  if (isfinite(x)) frexp(x, &exponent);
  return exponent;
}

static inline float fraction(float x, float below_one) {
  float rest = x - floorf(x);
  return rest > below_one ? below_one : rest;
}

static inline double turns(double x) { return 2 * M_PI * (x - rint(x)); }

#define ARITHMETIC(suffix, T, below_one)                                    \
  OP2(v_add_##suffix, T, a + b)                                             \
  OP2(v_sub_##suffix, T, a - b)                                             \
  OP2(v_subrev_##suffix, T, b - a)                                          \
  OP2(v_mul_##suffix, T, a * b)                                             \
  OP2(v_min_##suffix, T, smaller(a, b))                                     \
  OP2(v_max_##suffix, T, larger(a, b))                                      \
  OP3(v_min3_##suffix, T, smaller(smaller(a, b), c))                        \
  OP3(v_max3_##suffix, T, larger(larger(a, b), c))                          \
  OP3(v_minmax_##suffix, T, larger(smaller(a, b), c))                       \
  OP3(v_maxmin_##suffix, T, smaller(larger(a, b), c))                       \
  OP2(v_minimum_##suffix, T, minimum(a, b))                                 \
  OP2(v_maximum_##suffix, T, maximum(a, b))                                 \
  OP3(v_minimum3_##suffix, T, minimum(minimum(a, b), c))                    \
  OP3(v_maximum3_##suffix, T, maximum(maximum(a, b), c))                    \
  OP3(v_minimummaximum_##suffix, T, maximum(minimum(a, b), c))              \
  OP3(v_maximumminimum_##suffix, T, minimum(maximum(a, b), c))              \
  OP3(v_med3_##suffix, T, median(a, b, c))                                  \
  OP1(v_floor_##suffix, T, floorf(a))                                       \
  OP1(v_ceil_##suffix, T, ceilf(a))                                         \
  OP1(v_trunc_##suffix, T, truncf(a))                                       \
  OP1(v_rndne_##suffix, T, rintf(a))                                        \
  OP1(v_fract_##suffix, T, fraction(a, below_one))                          \
  OP1(v_frexp_mant_##suffix, T, frexpf(a, &(int){0}))                       \
  OP1(v_sin_##suffix, T, (float)sin(turns(a)))                              \
  OP1(v_cos_##suffix, T, (float)cos(turns(a)))
ARITHMETIC(f16, F16, 0x1.ffcp-1f)
ARITHMETIC(f32, F32, 0x1.fffffep-1f)

static inline double power_of_two(I32 exponent) {
  U64 bits = (U64)(CLAMPED(exponent, -400, 400) + 1023) << 52;
  double power;
  memcpy(&power, &bits, sizeof power);
  return power;
}

OP3(v_fma_f16, F16, fused_half(a, b, c))
OP3(v_fma_f32, F32, fmaf(a, b, c))
BINARY(v_ldexp_f16, F16, F16, I16, (float)(a * power_of_two(b)))
BINARY(v_ldexp_f32, F32, F32, I32, (float)(a * power_of_two(b)))
UNARY(v_frexp_exp_i16_f16, I16, F16, frexp_exponent(a))
UNARY(v_frexp_exp_i32_f32, I32, F32, frexp_exponent(a))

// Hardware is within one ULP of these. Its f32 forms flush denormals in every mode.
#define TRANSCENDENTAL(name, function)      \
  OP1(v_##name##_f16, F16, function(a))     \
  OP1(v_##name##_f32, F32, flushed(function(flushed(a))))
TRANSCENDENTAL(rcp, reciprocal)
TRANSCENDENTAL(rsq, reciprocal_root)
TRANSCENDENTAL(sqrt, sqrtf)
OP1(v_exp_f16, F16, exp2f(a))
TRANSCENDENTAL(log, log2f)
OP1(v_rcp_iflag_f32, F32, flushed(1 / flushed(a)))

// exp2f's bits from a series in f64, which vectorises. exp2f itself decides where the series lies
// too near the middle of two floats to be sure of them, or the result is barely or not a normal
// number.
OPERATION(v_exp_f32, "vector F32 F32") {
  static const double FACTORIALS[] = {1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880};
  SOURCE(F32, a, 1);
  Lanes d, is_unsure;
  U32 is_any_unsure = 0;
  EACH_LANE(l) {
    float x = a_lanes[l], shifted = x + 0x1.8p23f;  // whose last bits are x, rounded
    double y = (double)(x - (shifted - 0x1.8p23f)) * M_LN2, sum = 1 / FACTORIALS[9];
#pragma GCC unroll 9
    for (int n = 8; n >= 0; n--) sum = fma(sum, y, 1 / FACTORIALS[n]);
    U32 below = bits_of((float)(sum * (1 - 0x1p-32))),
        above = bits_of((float)(sum * (1 + 0x1p-32)));
    U32 is_not_zero = -(U32)!(x < -127);
    d.u32[l] = (below + (bits_of(shifted) << 23)) & is_not_zero;
    is_any_unsure |= is_unsure.u32[l] = ((below ^ above) | !(fabsf(x) < 125)) & is_not_zero;
  }
  if (is_any_unsure) EACH_LANE(l) if (is_unsure.u32[l]) d.f32[l] = flushed(exp2f(a_lanes[l]));
  commit(w, in, 0, &d);
}

OP2(v_add_f64, F64, a + b)
OP2(v_mul_f64, F64, a * b)
OP3(v_fma_f64, F64, fma(a, b, c))
OP2(v_min_f64, F64, SMALLER(a, b))
OP2(v_max_f64, F64, LARGER(a, b))
OP1(v_floor_f64, F64, floor(a))
OP1(v_ceil_f64, F64, ceil(a))
OP1(v_trunc_f64, F64, trunc(a))
OP1(v_rndne_f64, F64, rint(a))
BINARY(v_ldexp_f64, F64, F64, I32, ldexp(a, b))
OP1(v_fract_f64, F64, a - floor(a) == 1 ? 0x1.fffffffffffffp-1 : a - floor(a))
OP1(v_frexp_mant_f64, F64, frexp(a, &(int){0}))
UNARY(v_frexp_exp_i32_f64, I32, F64, frexp_exponent(a))
// Hardware gives only about half the precision, which compiled code then refines.
OP1(v_rcp_f64, F64, 1 / a)
OP1(v_rsq_f64, F64, 1 / sqrt(a))
OP1(v_sqrt_f64, F64, sqrt(a))
