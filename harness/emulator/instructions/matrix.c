// Matrix instructions: D = A B + C, spread over the lanes. They ignore EXEC.
// Sums take one f32 fma at a time, which silicon does not match to the last bit.
#include "fp8.h"

enum { D, A, B, C };

// Item i of every lane. Integers of 8 bits are exact as floats, and so are their sums here.
typedef F32 Items[32][64];
typedef enum { f32, f16, bf16, fp8, bf8, i8, u8 } Element;

static U32 unpack(Wave *w, Operand from, Element element, Items to) {
  U32 per_register = element == f32 ? 1 : element <= bf16 ? 2 : 4;
  for (U32 r = 0; r < from.count; r++) {
    const U32 *restrict bits = w->v[from.index + r];
    F32 (*restrict items)[64] = to + r * per_register;
    if (element == f32) {
      memcpy(items, bits, sizeof *items);
    } else if (element == f16) {
      widen_halves(w, items[0], bits, 0);
      widen_halves(w, items[1], bits, 16);
    } else if (element == bf16) {
      EACH_LANE(l) items[0][l] = float_of(bits[l] << 16);
      EACH_LANE(l) items[1][l] = float_of(bits[l] & ~0xffffu);
    } else if (element < i8) {
      const F32 *values = fp8_values(w, element == fp8 ? FP8_FRACTION : BF8_FRACTION);
      for (U32 i = 0; i < 4; i++) EACH_LANE(l) items[i][l] = values[bits[l] >> 8 * i & 255];
    } else {
      I32 kept = element == i8 ? -1 : 255;
      for (U32 i = 0; i < 4; i++)
        EACH_LANE(l) items[i][l] = (I32)(bits[l] << (24 - 8 * i)) >> 24 & kept;
    }
  }
  return from.count * per_register;
}

static void read_addend(Wave *w, const Instruction *in, Operand from, U32 count, Items to) {
  for (U32 r = 0; r < count; r++) {
    Operand one = from;
    if (from.flags & VECTOR) one.index += r;
    Lanes room;
    const void *values =
        one.flags == (PLAIN | VECTOR) ? w->v[one.index] : modified_source(w, in, one, &room);
    memcpy(to[r], values, sizeof to[r]);
    if (one.type == TYPE_F32 && ~w->kept_in) EACH_LANE(l) to[r][l] = flushed(to[r][l]);
  }
}

// Four rows of 16 columns at a time, which fits the host's registers.
INLINED void add_products(F32 sums[4][16], const F32 *a, size_t a_step, const F32 *b) {
#pragma GCC unroll 4
  for (size_t row = 0; row < 4; row++) {
#pragma GCC unroll 1
    for (size_t column = 0; column < 16; column++)
      sums[row][column] = fmaf(a[row * a_step], b[column], sums[row][column]);
  }
}

#define WITH_TILE(d, first_register, first_lane, work) {                                     \
    F32 sums[4][16];                                                                         \
    for (size_t r = 0; r < 4; r++) memcpy(sums[r], &d[first_register + r][first_lane], 64);  \
    work                                                                                     \
    for (size_t r = 0; r < 4; r++) memcpy(&d[first_register + r][first_lane], sums[r], 64); }

// MFMA of size n: lane l holds row l % n of A and column l % n of B, for the (l / n)th run of k.
// Registers 4q to 4q+3 of D hold four adjacent rows, which the lane groups take in turn.
static size_t first_row(size_t n, size_t first_register, size_t lane) {
  return first_register * (64 / n) + 4 * (lane / n);
}

static void multiply_dense(size_t n, size_t items, Items a, Items b, Items d) {
  for (size_t q = 0; q < n * n / 64; q += 4)
    for (size_t lane = 0; lane < 64; lane += 16)
      WITH_TILE(d, q, lane,
        size_t row = first_row(n, q, lane);
        for (size_t run = 0; run < 64; run += n)
          for (size_t i = 0; i < items; i++)
            add_products(sums, &a[i][run + row], 1, &b[i][run + lane % n]);)
}

// A keeps two of every four values of k, and two bits of `choices` say which each one is.
static void multiply_sparse(size_t n, size_t items, Items a, Items b, const U32 *choices, U32 skip,
                            Items d) {
  for (size_t r = 0; r < n * n / 64; r++)
    for (size_t lane = 0; lane < 64; lane += 16)
      for (size_t run = 0; run < 64; run += n)
        for (size_t i = 0; i < items; i++) {
          size_t holder = run + first_row(n, r & ~3, lane) + r % 4;
          size_t k = 4 * (i / 2) + (choices[holder] >> (skip + 2 * i) & 3);
          F32 *restrict sums = &d[r][lane], factor = a[i][holder];
          const F32 *restrict others = &b[k][run + lane % n];
#pragma GCC unroll 1
          for (size_t j = 0; j < 16; j++) sums[j] = fmaf(factor, others[j], sums[j]);
        }
}

// WMMA: each 16 lanes hold all of A and B. D's rows alternate over those groups, then registers.
static void multiply_rdna(const Wave *w, Items a, Items b, Items d) {
  size_t groups = w->lanes / 16;
  for (size_t q = 0; q < 16 / groups; q += 4)
    for (size_t lane = 0; lane < w->lanes; lane += 16)
      WITH_TILE(d, q, lane,
        for (size_t k = 0; k < 16; k++)
          add_products(sums, &a[k][lane + q * groups + lane / 16], groups, &b[k][lane]);)
}

// RDNA 4: each 16 lanes hold half of k, and of D's rows. A register holds one row, or two of f16.
static void multiply_rdna4(size_t items, Items a, Items b, Items d) {
  for (size_t q = 0; q < 8; q += 4)
    for (size_t lane = 0; lane < 32; lane += 16)
      WITH_TILE(d, q, lane,
        for (size_t run = 0; run < 32; run += 16)
          for (size_t i = 0; i < items; i++)
            add_products(sums, &a[i][run + lane / 2 + q], 1, &b[i][run]);)
}

typedef enum { dense, sparse, rdna, rdna4 } Layout;

static void multiply(Wave *w, const Instruction *in, Layout layout, size_t n, Element of_a,
                     Element of_b) {
  _Alignas(64) Items a, b, d, whole_addend;
  Operand to = in->operand[D];
  bool is_integer = of_a >= i8;
  size_t items = unpack(w, in->operand[A], of_a, a);
  unpack(w, in->operand[B], of_b, b);
  Operand addend = in->operand[layout == sparse ? D : C];
  bool is_paired = layout == rdna4 && to.type == TYPE_F16;
  if (is_paired && addend.flags & VECTOR) unpack(w, addend, f16, d);
  else read_addend(w, in, addend, to.count << is_paired, is_integer ? whole_addend : d);
  if (is_integer) memset(d, 0, to.count * sizeof d[0]);
  if (layout == dense) multiply_dense(n, items, a, b, d);
  if (layout == rdna) multiply_rdna(w, a, b, d);
  if (layout == rdna4) multiply_rdna4(items, a, b, d);
  if (layout == sparse) {
    U32 skip = 2 * items * in->immediate[0] % 32;
    multiply_sparse(n, items, a, b, w->v[in->operand[C].index], skip, d);
  }
  for (U32 r = 0; r < to.count; r++) {
    U32 *result = w->v[to.index + r], start = to.select == WORD_1 ? 16 : 0;
    if (is_integer) EACH_LANE(l) result[l] = bits_of(whole_addend[r][l]) + (I32)d[r][l];
    else if (is_paired)
      EACH_LANE(l) result[l] = to_half(d[2 * r][l]) | to_half(d[2 * r + 1][l]) << 16;
    else if (to.type == TYPE_F16)
      EACH_LANE(l) result[l] = (result[l] & 0xffff0000 >> start) | to_half(d[r][l]) << start;
    else memcpy(result, d[r], sizeof d[r]);
  }
}

// Arguments: the type of D, the matrix size, and how many registers A and B take.
#define MFMA(name, T, n, registers, of_a, of_b)                       \
  OPERATION(name, "mfma " #T " " #n " " #registers " " #registers) {  \
    multiply(w, in, dense, n, of_a, of_b); }
#define SMFMAC(name, T, n, of_a, of_b) \
  OPERATION(name, "smfmac " #T " " #n " 2 4") { multiply(w, in, sparse, n, of_a, of_b); }
#define WMMA_RDNA4(name, T, registers, of_a, of_b)                            \
  OPERATION(name##_rdna4, "wmma " #T " 16 " #registers " " #registers) {      \
    multiply(w, in, rdna4, 16, of_a, of_b); }

MFMA(v_mfma_f32_16x16x4_f32, F32, 16, 1, f32, f32)
MFMA(v_mfma_f32_32x32x2_f32, F32, 32, 1, f32, f32)

#define OF_16_BITS(t)                                      \
  MFMA(v_mfma_f32_16x16x16_##t, F32, 16, 2, t, t)          \
  MFMA(v_mfma_f32_32x32x8_##t, F32, 32, 2, t, t)           \
  MFMA(v_mfma_f32_16x16x32_##t, F32, 16, 4, t, t)          \
  MFMA(v_mfma_f32_32x32x16_##t, F32, 32, 4, t, t)          \
  SMFMAC(v_smfmac_f32_16x16x32_##t, F32, 16, t, t)         \
  SMFMAC(v_smfmac_f32_32x32x16_##t, F32, 32, t, t)         \
  WMMA_RDNA4(v_wmma_f32_16x16x16_##t, F32, 4, t, t)
OF_16_BITS(f16) OF_16_BITS(bf16)
WMMA_RDNA4(v_wmma_f16_16x16x16_f16, F16, 4, f16, f16)

#define OF_8_BITS(d, D, suffix, of_a, of_b)                       \
  MFMA(v_mfma_##d##_16x16x32_##suffix, D, 16, 2, of_a, of_b)      \
  MFMA(v_mfma_##d##_32x32x16_##suffix, D, 32, 2, of_a, of_b)      \
  SMFMAC(v_smfmac_##d##_16x16x64_##suffix, D, 16, of_a, of_b)     \
  SMFMAC(v_smfmac_##d##_32x32x32_##suffix, D, 32, of_a, of_b)
#define OF_FP8(a, b) \
  OF_8_BITS(f32, F32, a##_##b, a, b) WMMA_RDNA4(v_wmma_f32_16x16x16_##a##_##b, F32, 2, a, b)
OF_FP8(fp8, fp8) OF_FP8(fp8, bf8) OF_FP8(bf8, fp8) OF_FP8(bf8, bf8)
OF_8_BITS(i32, I32, i8, i8, i8)
MFMA(v_mfma_i32_16x16x64_i8, I32, 16, 4, i8, i8)
MFMA(v_mfma_i32_32x32x32_i8, I32, 32, 4, i8, i8)
// The immediates are the formats. The decoder refuses those of 6 and 4 bits.
MFMA(v_mfma_f32_16x16x128_f8f6f4, F32, 16, 8, fp8 + in->immediate[0], fp8 + in->immediate[1])
MFMA(v_mfma_f32_32x32x64_f8f6f4, F32, 32, 8, fp8 + in->immediate[0], fp8 + in->immediate[1])

#define WMMA(name, T, registers, of_a, of_b)                      \
  OPERATION(name, "wmma " #T " 16 " #registers " " #registers) {  \
    multiply(w, in, rdna, 16, of_a, of_b); }
WMMA(v_wmma_f32_16x16x16_f16, F32, 8, f16, f16)
WMMA(v_wmma_f32_16x16x16_bf16, F32, 8, bf16, bf16)
WMMA(v_wmma_f16_16x16x16_f16, F16, 8, f16, f16)
#define BY_SIGN(option) (in->options & option ? i8 : u8)
WMMA(v_wmma_i32_16x16x16_iu8, I32, 4, BY_SIGN(SIGNED_A), BY_SIGN(SIGNED_B))
WMMA_RDNA4(v_wmma_i32_16x16x16_iu8, I32, 2, BY_SIGN(SIGNED_A), BY_SIGN(SIGNED_B))
