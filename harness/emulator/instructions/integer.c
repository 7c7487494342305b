// Vector moves, integer arithmetic and bit operations.
#include "../core/vector.h"

OP1(v_mov_b16, B16, a)
OP1(v_mov_b32, B32, a)
OP1(v_mov_b64, U64, a)
TERNARY(v_cndmask_b16, B16, B16, B16, MASK, c ? b : a)
TERNARY(v_cndmask_b32, B32, B32, B32, MASK, c ? b : a)

// A name that ends in _clamp is the instruction with that modifier.
OP2(v_add_u32, U32, a + b)
OP2(v_sub_u32, U32, a - b)
OP2(v_subrev_u32, U32, b - a)
OP2(v_add_i32, I32, a + b)
OP2(v_sub_i32, I32, a - b)
OP2(v_add_u32_clamp, U32, a + b < a ? ~0u : a + b)
OP2(v_sub_u32_clamp, U32, a < b ? 0 : a - b)
OP2(v_subrev_u32_clamp, U32, b < a ? 0 : b - a)
OP2(v_add_i32_clamp, I32, CLAMPED((I64)a + b, INT32_MIN, INT32_MAX))
OP2(v_sub_i32_clamp, I32, CLAMPED((I64)a - b, INT32_MIN, INT32_MAX))
OP2(v_add_u16, U16, a + b)
OP2(v_sub_u16, U16, a - b)
OP2(v_subrev_u16, U16, b - a)
OP2(v_add_i16, I16, a + b)
OP2(v_sub_i16, I16, a - b)
OP2(v_add_u16_clamp, U16, MIN(a + b, 0xffff))
OP2(v_sub_u16_clamp, U16, a < b ? 0 : a - b)
OP2(v_add_i16_clamp, I16, saturated_i16(a + b))
OP2(v_sub_i16_clamp, I16, saturated_i16(a - b))
OP3(v_sad_u32, U32, MAX(a, b) - MIN(a, b) + c)
OP3(v_add3_u32, U32, a + b + c)
OP3(v_xad_u32, U32, (a ^ b) + c)

BINARY_FLAGGED(v_add_co_u32, U32, U32, U32, a + b, a + b < a)
BINARY_FLAGGED(v_sub_co_u32, U32, U32, U32, a - b, b > a)
BINARY_FLAGGED(v_subrev_co_u32, U32, U32, U32, b - a, a > b)
TERNARY_FLAGGED(v_add_co_ci_u32, U32, U32, U32, MASK, a + b + c, ((U64)a + b + c) >> 32)
TERNARY_FLAGGED(v_sub_co_ci_u32, U32, U32, U32, MASK, a - b - c, (U64)b + c > a)
TERNARY_FLAGGED(v_subrev_co_ci_u32, U32, U32, U32, MASK, b - a - c, (U64)a + c > b)

static inline U32 u24(U32 x) { return x & 0xffffff; }
static inline I32 i24(I32 x) { return (I32)((U32)x << 8) >> 8; }

OP2(v_mul_lo_u16, U16, a * b)
OP2(v_mul_lo_u32, U32, a * b)
OP2(v_mul_hi_u32, U32, (U64)a * b >> 32)
OP2(v_mul_hi_i32, I32, (I64)a * b >> 32)
OP2(v_mul_u32_u24, U32, u24(a) * u24(b))
OP2(v_mul_i32_i24, I32, i24(a) * i24(b))
OP2(v_mul_hi_u32_u24, U32, (U64)u24(a) * u24(b) >> 32)
OP2(v_mul_hi_i32_i24, I32, (I64)i24(a) * i24(b) >> 32)
OP3(v_mad_u32_u24, U32, u24(a) * u24(b) + c)
OP3(v_mad_i32_i24, I32, i24(a) * i24(b) + c)
OP3(v_mad_u16, U16, a * b + c)
OP3(v_mad_i16, I16, a * b + c)
OP3(v_mad_legacy_u16, U16, a * b + c)
TERNARY(v_mad_u32_u16, U32, U16, U16, U32, a * b + c)
TERNARY(v_mad_i32_i16, I32, I16, I16, I32, a * b + c)
// The flag is bit 64 of the exact result.
TERNARY_FLAGGED(v_mad_u64_u32, U64, U32, U32, U64, (U64)a * b + c, (U64)a * b + c < c)
TERNARY_FLAGGED(v_mad_i64_i32, I64, I32, I32, I64, (I64)a * b + c, c < -((I64)a * b))

#define ORDERED(suffix, T)                          \
  OP2(v_min_##suffix, T, MIN(a, b))                 \
  OP2(v_max_##suffix, T, MAX(a, b))                 \
  OP3(v_min3_##suffix, T, MIN(MIN(a, b), c))        \
  OP3(v_max3_##suffix, T, MAX(MAX(a, b), c))        \
  OP3(v_med3_##suffix, T, MEDIAN(a, b, c))
ORDERED(u16, U16) ORDERED(i16, I16) ORDERED(u32, U32) ORDERED(i32, I32)
OP3(v_minmax_u32, U32, MAX(MIN(a, b), c))
OP3(v_minmax_i32, I32, MAX(MIN(a, b), c))
OP3(v_maxmin_u32, U32, MIN(MAX(a, b), c))
OP3(v_maxmin_i32, I32, MIN(MAX(a, b), c))

OP1(v_not_b16, U16, ~a)
OP2(v_and_b16, U16, a & b)
OP2(v_or_b16, U16, a | b)
OP2(v_xor_b16, U16, a ^ b)
OP1(v_not_b32, U32, ~a)
OP2(v_and_b32, U32, a & b)
OP2(v_or_b32, U32, a | b)
OP2(v_xor_b32, U32, a ^ b)
OP2(v_xnor_b32, U32, ~(a ^ b))
OP3(v_or3_b32, U32, a | b | c)
OP3(v_xor3_b32, U32, a ^ b ^ c)
OP3(v_and_or_b32, U32, (a & b) | c)
OP3(v_bfi_b32, U32, (a & b) | (~a & c))

// Bit 4a + 2b + c of the table is the result for those bits of the sources.
static inline U32 by_table(U32 table, U32 a, U32 b, U32 c) {
  U32 result = 0;
#pragma GCC unroll 8
  for (U32 i = 0; i < 8; i++)
    result |= -(table >> i & 1) & (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
  return result;
}

OP3(v_bitop3_b16, U16, by_table(in->immediate[0], a, b, c))
OP3(v_bitop3_b32, U32, by_table(in->immediate[0], a, b, c))

OP2(v_lshlrev_b16, U16, b << (a & 15))
OP2(v_lshrrev_b16, U16, b >> (a & 15))
OP2(v_ashrrev_i16, I16, b >> (a & 15))
OP2(v_lshlrev_b32, U32, b << (a & 31))
OP2(v_lshrrev_b32, U32, b >> (a & 31))
OP2(v_ashrrev_i32, I32, b >> (a & 31))
BINARY(v_lshlrev_b64, U64, U32, U64, b << (a & 63))
BINARY(v_lshrrev_b64, U64, U32, U64, b >> (a & 63))
BINARY(v_ashrrev_i64, I64, U32, I64, b >> (a & 63))
OP3(v_lshl_add_u32, U32, (a << (b & 31)) + c)
OP3(v_add_lshl_u32, U32, (a + b) << (c & 31))
OP3(v_lshl_or_b32, U32, a << (b & 31) | c)
TERNARY(v_lshl_add_u64, U64, U64, U32, U64, (a << (b & 7)) + c)
OP3(v_alignbit_b32, U32, ((U64)a << 32 | b) >> (c & 31))
OP3(v_alignbyte_b32, U32, ((U64)a << 32 | b) >> 8 * (c & 3))

OP3(v_bfe_u32, U32, a >> (b & 31) & ((1u << (c & 31)) - 1))
OP3(v_bfe_i32, I32, signed_field(a, b & 31, c & 31))
OP2(v_bfm_b32, U32, low_bits(a & 31) << (b & 31))
OP1(v_bfrev_b32, U32, reversed(a))
OP2(v_bcnt_u32_b32, U32, __builtin_popcount(a) + b)
OP1(v_clz_i32_u32, U32, leading_zeros(a))
OP1(v_ctz_i32_b32, U32, trailing_zeros(a))
OP1(v_cls_i32, I32, leading_signs(a))

// Choices 0-7 are bytes, 8-11 the sign of a 16-bit part, 12 is zero, and the rest all ones.
static inline U32 chosen_byte(U32 high, U32 low, U32 choice) {
  U32 byte = (choice & 4 ? high : low) >> 8 * (choice & 3);
  U32 sign = -((choice & 2 ? high : low) >> (15 + 16 * (choice & 1)) & 1);
  return (choice < 8 ? byte : choice < 12 ? sign : -(U32)(choice > 12)) & 255;
}

OP3(v_perm_b32, U32, chosen_byte(a, b, c & 255) | chosen_byte(a, b, c >> 8 & 255) << 8 |
                     chosen_byte(a, b, c >> 16 & 255) << 16 | chosen_byte(a, b, c >> 24) << 24)

OPERATION(v_swap_b32, "swap U32 U32") {
  Lanes first, second;
  COMPUTE_1(first, U32, U32, 1, a) COMPUTE_1(second, U32, U32, 0, a)
  commit(w, in, 0, &first); commit(w, in, 1, &second);
}

OPERATION(v_swap_b16, "swap U16 U16") { v_swap_b32(w, in); }
