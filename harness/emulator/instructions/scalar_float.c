// Floating-point arithmetic on scalar registers, which RDNA 4 has. Only comparisons change SCC.
#include "../core/numbers.h"

static inline U32 with_signs(const Wave *w, Operand x, U32 sign) {
  return (w->s[x.index] & ~(x.flags & ABS ? sign : 0)) ^ (x.flags & NEG ? sign : 0);
}

static inline U32 half_flushed(U32 half, bool is_kept) {
  return is_kept || half & 0x7c00 ? half : half & 0x8000;
}

static inline U32 read_U32(const Wave *w, Operand x) { return w->s[x.index]; }
static inline I32 read_I32(const Wave *w, Operand x) { return w->s[x.index]; }
static inline F32 read_F32(const Wave *w, Operand x) {
  return flushed_to(float_of(with_signs(w, x, 1u << 31)), w->kept_in);
}
static inline F16 read_F16(const Wave *w, Operand x) {
  return from_half(half_flushed(with_signs(w, x, 0x8000), w->mode & KEEPS_OTHER_IN));
}

static inline U32 bits_U32(UNUSED const Wave *w, U32 x) { return x; }
static inline U32 bits_I32(UNUSED const Wave *w, I32 x) { return x; }
static inline U32 bits_F32(const Wave *w, F32 x) { return bits_of(flushed_to(x, w->kept_out)); }
static inline U32 bits_F16(const Wave *w, F16 x) {
  return half_flushed(to_half(x), w->mode & KEEPS_OTHER_OUT);
}

#define READ(T, name, place) T name = read_##T(w, in->operand[place])
#define WRITE(D, value) w->s[in->operand[0].index] = bits_##D(w, value)
#define UNARY(name, D, A, value) \
  OPERATION(name, "scalar " #D " " #A) { READ(A, a, 1); WRITE(D, value); }
#define BINARY(name, D, T, value) \
  OPERATION(name, "scalar " #D " " #T " " #T) { READ(T, a, 1); READ(T, b, 2); WRITE(D, value); }
#define TEST(name, T, holds) \
  OPERATION(name, "test " #T " " #T) { READ(T, a, 0); READ(T, b, 1); w->s[SCC] = (holds); }
#define COMPARE(name, opposite, t, T, holds) \
  TEST(s_cmp_##name##_##t, T, holds) TEST(s_cmp_##opposite##_##t, T, !(holds))

// `edge` is what the transcendental unit does to its source and its result.
#define FLOATS(t, T, fused, edge)                                        \
  BINARY(s_add_##t, T, T, a + b)                                         \
  BINARY(s_sub_##t, T, T, a - b)                                         \
  BINARY(s_mul_##t, T, T, a * b)                                         \
  BINARY(s_min_##t, T, T, smaller(a, b))                                 \
  BINARY(s_max_##t, T, T, larger(a, b))                                  \
  BINARY(s_minimum_##t, T, T, minimum(a, b))                             \
  BINARY(s_maximum_##t, T, T, maximum(a, b))                             \
  OPERATION(s_fma_##t, "scalar " #T " " #T " " #T " " #T) {              \
    READ(T, a, 1); READ(T, b, 2); READ(T, c, 3); WRITE(T, fused(a, b, c)); } \
  UNARY(s_floor_##t, T, T, floorf(a))                                    \
  UNARY(s_ceil_##t, T, T, ceilf(a))                                      \
  UNARY(s_trunc_##t, T, T, truncf(a))                                    \
  UNARY(s_rndne_##t, T, T, rintf(a))                                     \
  UNARY(v_s_rcp_##t, T, T, edge(reciprocal(edge(a))))                    \
  UNARY(v_s_rsq_##t, T, T, edge(reciprocal_root(edge(a))))               \
  UNARY(v_s_sqrt_##t, T, T, edge(sqrtf(edge(a))))                        \
  UNARY(v_s_exp_##t, T, T, edge(exp2f(edge(a))))                         \
  UNARY(v_s_log_##t, T, T, edge(log2f(edge(a))))                         \
  COMPARE(eq, neq, t, T, a == b) COMPARE(lg, nlg, t, T, a < b || a > b)  \
  COMPARE(lt, nlt, t, T, a < b) COMPARE(le, nle, t, T, a <= b)           \
  COMPARE(gt, ngt, t, T, a > b) COMPARE(ge, nge, t, T, a >= b)           \
  COMPARE(o, u, t, T, a == a && b == b)
FLOATS(f32, F32, fmaf, flushed)
FLOATS(f16, F16, fused_half, )

UNARY(s_cvt_f32_i32, F32, I32, (float)a)
UNARY(s_cvt_f32_u32, F32, U32, (float)a)
UNARY(s_cvt_i32_f32, I32, F32, (I32)within(a, INT32_MIN, INT32_MAX))
UNARY(s_cvt_u32_f32, U32, F32, (U32)within(a, 0, UINT32_MAX))
UNARY(s_cvt_f16_f32, F16, F32, a)
UNARY(s_cvt_f32_f16, F32, F16, a)
UNARY(s_cvt_hi_f32_f16, F32, U32, from_half(half_flushed(a >> 16, w->mode & KEEPS_OTHER_IN)))
BINARY(s_cvt_pk_rtz_f16_f32, U32, F32, to_half_towards_zero(a) | to_half_towards_zero(b) << 16)
