// Scalar arithmetic. Expressions see the sources a and b, the old destination d, and scc.
#include "../core/numbers.h"

#define READ(T, name, place) UNUSED T name = (T)read_scalar(w, in->operand[place])
#define FINISH(D, value, flag)                    \
  UNUSED U32 scc = w->s[SCC];                     \
  READ(D, d, 0);                                  \
  D result = (value);                             \
  write_scalar(w, in->operand[0], result);        \
  w->s[SCC] = (flag);

// `flag` is the new SCC, and may use the result.
#define UNARY(name, D, A, value, flag) \
  OPERATION(name, "scalar " #D " " #A) { READ(A, a, 1); FINISH(D, value, flag) }
#define BINARY(name, D, A, B, value, flag)      \
  OPERATION(name, "scalar " #D " " #A " " #B) { \
    READ(A, a, 1); READ(B, b, 2); FINISH(D, value, flag) }
#define OP2(name, T, value, flag) BINARY(name, T, T, T, value, flag)
#define TEST(name, A, B, flag) \
  OPERATION(name, "test " #A " " #B) { READ(A, a, 0); READ(B, b, 1); w->s[SCC] = (flag); }
#define NONZERO (result != 0)

UNARY(s_mov_b32, U32, U32, a, scc)
UNARY(s_mov_b64, U64, U64, a, scc)
UNARY(s_movk_i32, I32, I16, (int16_t)a, scc)
UNARY(s_cmov_b32, U32, U32, scc ? a : d, scc)
UNARY(s_cmov_b64, U64, U64, scc ? a : d, scc)
OP2(s_cselect_b32, U32, scc ? a : b, scc)
OP2(s_cselect_b64, U64, scc ? a : b, scc)

OP2(s_add_u32, U32, a + b, result < a)
OP2(s_sub_u32, U32, a - b, b > a)
OP2(s_addc_u32, U32, a + b + scc, ((U64)a + b + scc) >> 32)
OP2(s_subb_u32, U32, a - b - scc, (U64)b + scc > a)
OP2(s_add_i32, I32, a + b, (I64)a + b != result)
OP2(s_sub_i32, I32, a - b, (I64)a - b != result)
UNARY(s_addk_i32, I32, I16, d + (int16_t)a, (I64)d + (int16_t)a != result)
UNARY(s_mulk_i32, I32, I16, d * (int16_t)a, scc)
OP2(s_mul_i32, I32, a * b, scc)
OP2(s_mul_hi_u32, U32, (U64)a * b >> 32, scc)
OP2(s_mul_hi_i32, I32, (I64)a * b >> 32, scc)
OP2(s_add_nc_u64, U64, a + b, scc)
OP2(s_sub_nc_u64, U64, a - b, scc)
OP2(s_mul_u64, U64, a * b, scc)
OP2(s_min_u32, U32, MIN(a, b), a < b)
OP2(s_min_i32, I32, MIN(a, b), a < b)
OP2(s_max_u32, U32, MAX(a, b), a >= b)
OP2(s_max_i32, I32, MAX(a, b), a >= b)
UNARY(s_abs_i32, I32, I32, a < 0 ? -a : a, NONZERO)
OP2(s_absdiff_i32, I32, a - b < 0 ? b - a : a - b, NONZERO)
#define SHIFT_ADD(n) OP2(s_lshl##n##_add_u32, U32, (a << n) + b, (((U64)a << n) + b) >> 32 != 0)
SHIFT_ADD(1) SHIFT_ADD(2) SHIFT_ADD(3) SHIFT_ADD(4)

#define LOGIC(name, value) \
  OP2(s_##name##_b32, U32, value, NONZERO) OP2(s_##name##_b64, U64, value, NONZERO)
LOGIC(and, a & b)
LOGIC(or, a | b)
LOGIC(xor, a ^ b)
LOGIC(nand, ~(a & b))
LOGIC(nor, ~(a | b))
LOGIC(xnor, ~(a ^ b))
LOGIC(and_not1, a & ~b)
LOGIC(or_not1, a | ~b)
UNARY(s_not_b32, U32, U32, ~a, NONZERO)
UNARY(s_not_b64, U64, U64, ~a, NONZERO)

OP2(s_lshl_b32, U32, a << (b & 31), NONZERO)
OP2(s_lshr_b32, U32, a >> (b & 31), NONZERO)
OP2(s_ashr_i32, I32, a >> (b & 31), NONZERO)
BINARY(s_lshl_b64, U64, U64, U32, a << (b & 63), NONZERO)
BINARY(s_lshr_b64, U64, U64, U32, a >> (b & 63), NONZERO)
BINARY(s_ashr_i64, I64, I64, U32, a >> (b & 63), NONZERO)

static I64 wide_field(I64 x, U32 start, U32 width) {
  U32 spare = 64 - MIN(width, 64);
  return width ? (I64)((U64)(x >> start) << spare) >> spare : 0;
}

static U64 wide_low_bits(U32 count) { return count > 63 ? ~0ull : (1ull << count) - 1; }

OP2(s_bfe_u32, U32, field(a, b & 31, b >> 16 & 127), NONZERO)
OP2(s_bfe_i32, I32, signed_field(a, b & 31, b >> 16 & 127), NONZERO)
BINARY(s_bfe_u64, U64, U64, U32, a >> (b & 63) & wide_low_bits(b >> 16 & 127), NONZERO)
BINARY(s_bfe_i64, I64, I64, U32, wide_field(a, b & 63, b >> 16 & 127), NONZERO)
OP2(s_bfm_b32, U32, low_bits(a & 31) << (b & 31), scc)
BINARY(s_bfm_b64, U64, U32, U32, wide_low_bits(a & 63) << (b & 63), scc)
UNARY(s_bitset0_b32, U32, U32, d & ~(1u << (a & 31)), scc)
UNARY(s_bitset1_b32, U32, U32, d | 1u << (a & 31), scc)
UNARY(s_bitset0_b64, U64, U32, d & ~(1ull << (a & 63)), scc)
UNARY(s_bitset1_b64, U64, U32, d | 1ull << (a & 63), scc)
UNARY(s_brev_b32, U32, U32, reversed(a), scc)
UNARY(s_brev_b64, U64, U64, (U64)reversed(a) << 32 | reversed(a >> 32), scc)
UNARY(s_bcnt1_i32_b32, U32, U32, __builtin_popcount(a), NONZERO)
UNARY(s_bcnt1_i32_b64, U32, U64, __builtin_popcountll(a), NONZERO)
UNARY(s_ctz_i32_b32, I32, U32, trailing_zeros(a), scc)
UNARY(s_ctz_i32_b64, I32, U64, trailing_zeros(a), scc)
UNARY(s_clz_i32_u32, I32, U32, leading_zeros(a), scc)
UNARY(s_clz_i32_u64, I32, U64, a ? __builtin_clzll(a) : -1, scc)
UNARY(s_cls_i32, I32, I32, leading_signs(a), scc)
UNARY(s_sext_i32_i8, I32, I32, (int8_t)a, scc)
UNARY(s_sext_i32_i16, I32, I32, (int16_t)a, scc)
OP2(s_pack_ll_b32_b16, U32, (a & 0xffff) | b << 16, scc)
OP2(s_pack_lh_b32_b16, U32, (a & 0xffff) | (b & 0xffff0000), scc)
OP2(s_pack_hl_b32_b16, U32, a >> 16 | b << 16, scc)
OP2(s_pack_hh_b32_b16, U32, a >> 16 | (b & 0xffff0000), scc)

#define COMPARE(name, is)                                                                 \
  TEST(s_cmp_##name##_i32, I32, I32, a is b) TEST(s_cmp_##name##_u32, U32, U32, a is b)   \
  TEST(s_cmpk_##name##_i32, I32, I16, a is (int16_t)b) TEST(s_cmpk_##name##_u32, U32, U16, a is b)
COMPARE(eq, ==)
COMPARE(lg, !=)
COMPARE(lt, <)
COMPARE(le, <=)
COMPARE(gt, >)
COMPARE(ge, >=)
TEST(s_cmp_eq_u64, U64, U64, a == b)
TEST(s_cmp_lg_u64, U64, U64, a != b)
TEST(s_bitcmp0_b32, U32, U32, !(a >> (b & 31) & 1))
TEST(s_bitcmp1_b32, U32, U32, a >> (b & 31) & 1)
TEST(s_bitcmp0_b64, U64, U32, !(a >> (b & 63) & 1))
TEST(s_bitcmp1_b64, U64, U32, a >> (b & 63) & 1)

// The destination gets the old EXEC, and EXEC the value.
#define SAVING(name, T, registers, value)                                  \
  OPERATION(name, "scalar " #T " " #T) {                                   \
    Operand mask = {.index = EXEC, .count = registers};                    \
    T exec = (T)read_scalar(w, mask);                                      \
    READ(T, a, 1);                                                         \
    T result = (value);                                                    \
    write_scalar(w, in->operand[0], exec);                                 \
    write_scalar(w, mask, result);                                         \
    w->s[SCC] = NONZERO; }
#define SAVE_EXEC(name, value) \
  SAVING(s_##name##_saveexec_b32, U32, 1, value) SAVING(s_##name##_saveexec_b64, U64, 2, value)
SAVE_EXEC(and, a & exec)
SAVE_EXEC(or, a | exec)
SAVE_EXEC(xor, a ^ exec)
SAVE_EXEC(and_not1, a & ~exec)
SAVE_EXEC(or_not1, a | ~exec)
