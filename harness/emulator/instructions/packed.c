// Packed (two values per operand), mixed-precision and dot-product instructions.
#include "../core/vector.h"

// The decoder lays out the low halves as operands 0-3 and the high halves as 4-7.
#define PACKED_2(name, T, value)                                            \
  OPERATION(name, "packed " #T " " #T " " #T) {                             \
    Lanes d[2];                                                             \
    for (int i = 0; i < 2; i++) COMPUTE_2(d[i], T, T, T, 4 * i + 1, value)  \
    commit(w, in, 0, &d[0]); commit(w, in, 4, &d[1]); }
#define PACKED_3(name, T, value)                                               \
  OPERATION(name, "packed " #T " " #T " " #T " " #T) {                         \
    Lanes d[2];                                                                \
    for (int i = 0; i < 2; i++) COMPUTE_3(d[i], T, T, T, T, 4 * i + 1, value)  \
    commit(w, in, 0, &d[0]); commit(w, in, 4, &d[1]); }

PACKED_2(v_pk_add_f16, F16, a + b)
PACKED_2(v_pk_mul_f16, F16, a * b)
PACKED_3(v_pk_fma_f16, F16, fused_half(a, b, c))
PACKED_2(v_pk_min_f16, F16, smaller(a, b))
PACKED_2(v_pk_max_f16, F16, larger(a, b))
PACKED_2(v_pk_minimum_f16, F16, minimum(a, b))
PACKED_2(v_pk_maximum_f16, F16, maximum(a, b))
PACKED_3(v_pk_minimum3_f16, F16, minimum(minimum(a, b), c))
PACKED_3(v_pk_maximum3_f16, F16, maximum(maximum(a, b), c))
PACKED_2(v_pk_add_f32, F32, a + b)
PACKED_2(v_pk_mul_f32, F32, a * b)
PACKED_3(v_pk_fma_f32, F32, fmaf(a, b, c))

PACKED_2(v_pk_add_u16, U16, a + b)
PACKED_2(v_pk_sub_u16, U16, a - b)
PACKED_2(v_pk_add_i16, I16, a + b)
PACKED_2(v_pk_sub_i16, I16, a - b)
PACKED_2(v_pk_mul_lo_u16, U16, a * b)
PACKED_3(v_pk_mad_u16, U16, a * b + c)
PACKED_3(v_pk_mad_i16, I16, a * b + c)
PACKED_2(v_pk_min_u16, U16, MIN(a, b))
PACKED_2(v_pk_max_u16, U16, MAX(a, b))
PACKED_2(v_pk_min_i16, I16, MIN(a, b))
PACKED_2(v_pk_max_i16, I16, MAX(a, b))
PACKED_2(v_pk_lshlrev_b16, U16, b << (a & 15))
PACKED_2(v_pk_lshrrev_b16, U16, b >> (a & 15))
PACKED_2(v_pk_ashrrev_i16, I16, b >> (a & 15))

// op_sel alone picks one register of each source.
OPERATION(v_pk_mov_b32, "packed U32 U32 U32") {
  Lanes low, high;
  COMPUTE_1(low, U32, U32, 1, a) COMPUTE_1(high, U32, U32, 2, a)
  commit(w, in, 0, &low); commit(w, in, 4, &high);
}

// Each source is an f32 or either half of its register, as the decoder has marked it.
#define MIXED(name, D)                            \
  OPERATION(name, "mixed " #D " F32 F32 F32")     \
  INTO_DESTINATION(COMPUTE_3(*d, D, F32, F32, F32, 1, fmaf(a, b, c)))
MIXED(v_fma_mix_f32, F32)
MIXED(v_fma_mixlo_f16, F16)
MIXED(v_fma_mixhi_f16, F16)

static inline I32 dot_of_bytes(U32 a, bool a_signed, U32 b, bool b_signed) {
  I32 sum = 0;
  for (int i = 0; i < 32; i += 8)
    sum += (a_signed ? (int8_t)(a >> i) : (uint8_t)(a >> i)) *
           (b_signed ? (int8_t)(b >> i) : (uint8_t)(b >> i));
  return sum;
}

#define DOT(name, form, T, value)                    \
  OPERATION(name, #form " " #T " U32 U32 " #T)       \
  INTO_DESTINATION(COMPUTE_3(*d, T, U32, U32, T, 1, value))
DOT(v_dot2_f32_f16, dot, F32,
    (float)((double)from_half(a) * from_half(b) + from_half(a >> 16) * from_half(b >> 16) + c))
DOT(v_dot2_f32_bf16, dot, F32,
    (float)((double)float_of(a << 16) * float_of(b << 16) +
            (double)float_of(a & ~0xffffu) * float_of(b & ~0xffffu) + c))
DOT(v_dot2_i32_i16, dot, I32, (int16_t)a * (int16_t)b + ((I32)a >> 16) * ((I32)b >> 16) + c)
DOT(v_dot2_u32_u16, dot, U32, (a & 0xffff) * (b & 0xffff) + (a >> 16) * (b >> 16) + c)
DOT(v_dot4_i32_i8, dot, I32, dot_of_bytes(a, true, b, true) + c)
DOT(v_dot4_u32_u8, dot, U32, dot_of_bytes(a, false, b, false) + c)
DOT(v_dot4_i32_iu8, signed_dot, I32,
    dot_of_bytes(a, in->options & SIGNED_A, b, in->options & SIGNED_B) + c)
