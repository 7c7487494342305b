// Matrix instructions: D = A B + C, spread over the lanes. They ignore EXEC.
// Sums go in the order of k, one f32 fma at a time, which silicon does not match to the last bit.
#include "../core/vector.h"

#define INLINED static inline __attribute__((always_inline))
enum { D, A, B, C };

// Item i of every lane. Integers of 8 bits are exact as floats, and so are their sums here.
typedef F32 Items[16][64];
typedef enum { f32, f16, bf16, i8, u8 } Element;

static U32 unpack(Wave *w, Operand from, Element element, Items to) {
  U32 per_register = element == f32 ? 1 : element <= bf16 ? 2 : 4;
  for (U32 r = 0; r < from.count; r++) {
    const U32 *restrict bits = w->v[from.index + r];
    F32 (*restrict items)[64] = to + r * per_register;
    if (element == f32) {
      memcpy(items, bits, sizeof *items);
    } else if (element == f16) {
      U32 high[64];
      EACH_LANE(l) high[l] = bits[l] >> 16;
      widen_halves(w, items[0], bits);
      widen_halves(w, items[1], high);
    } else if (element == bf16) {
      EACH_LANE(l) items[0][l] = float_of(bits[l] << 16);
      EACH_LANE(l) items[1][l] = float_of(bits[l] & ~0xffffu);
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
    const void *values = is_direct(w, one) ? w->v[one.index] : modified_source(w, in, one, &room);
    memcpy(to[r], values, sizeof to[r]);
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

typedef enum { dense, sparse, rdna } Layout;

static void multiply(Wave *w, const Instruction *in, Layout layout, size_t n, Element of_a,
                     Element of_b) {
  _Alignas(64) Items a, b, d, whole_addend;
  Operand to = in->operand[D];
  bool is_integer = of_a >= i8;
  size_t items = unpack(w, in->operand[A], of_a, a);
  unpack(w, in->operand[B], of_b, b);
  Operand addend = in->operand[layout == sparse ? D : C];
  read_addend(w, in, addend, to.count, is_integer ? whole_addend : d);
  if (is_integer) memset(d, 0, to.count * sizeof d[0]);
  if (layout == dense) multiply_dense(n, items, a, b, d);
  if (layout == rdna) multiply_rdna(w, a, b, d);
  if (layout == sparse) {
    U32 skip = 2 * items * in->immediate[0] % 32;
    multiply_sparse(n, items, a, b, w->v[in->operand[C].index], skip, d);
  }
  for (U32 r = 0; r < to.count; r++) {
    U32 *result = w->v[to.index + r], start = to.select == WORD_1 ? 16 : 0;
    if (is_integer) EACH_LANE(l) result[l] = bits_of(whole_addend[r][l]) + (I32)d[r][l];
    else if (to.type == TYPE_F16)
      EACH_LANE(l) result[l] = (result[l] & 0xffff0000 >> start) | to_half(d[r][l]) << start;
    else memcpy(result, d[r], sizeof d[r]);
  }
}

// Arguments: the type of D, the matrix size, and how many registers A and B take.
#define MFMA(name, T, n, registers, element)                          \
  OPERATION(name, "mfma " #T " " #n " " #registers " " #registers) {  \
    multiply(w, in, dense, n, element, element); }
MFMA(v_mfma_f32_16x16x4_f32, F32, 16, 1, f32)
MFMA(v_mfma_f32_32x32x2_f32, F32, 32, 1, f32)
MFMA(v_mfma_f32_16x16x16_f16, F32, 16, 2, f16)
MFMA(v_mfma_f32_32x32x8_f16, F32, 32, 2, f16)
MFMA(v_mfma_f32_16x16x16_bf16, F32, 16, 2, bf16)
MFMA(v_mfma_f32_32x32x8_bf16, F32, 32, 2, bf16)
MFMA(v_mfma_i32_16x16x32_i8, I32, 16, 2, i8)
MFMA(v_mfma_i32_32x32x16_i8, I32, 32, 2, i8)

#define SMFMAC(name, T, n, element) \
  OPERATION(name, "smfmac " #T " " #n " 2 4") { multiply(w, in, sparse, n, element, element); }
SMFMAC(v_smfmac_f32_16x16x32_f16, F32, 16, f16)
SMFMAC(v_smfmac_f32_32x32x16_f16, F32, 32, f16)
SMFMAC(v_smfmac_f32_16x16x32_bf16, F32, 16, bf16)
SMFMAC(v_smfmac_f32_32x32x16_bf16, F32, 32, bf16)
SMFMAC(v_smfmac_i32_16x16x64_i8, I32, 16, i8)
SMFMAC(v_smfmac_i32_32x32x32_i8, I32, 32, i8)

#define WMMA(name, T, registers, of_a, of_b)                      \
  OPERATION(name, "wmma " #T " 16 " #registers " " #registers) {  \
    multiply(w, in, rdna, 16, of_a, of_b); }
WMMA(v_wmma_f32_16x16x16_f16, F32, 8, f16, f16)
WMMA(v_wmma_f32_16x16x16_bf16, F32, 8, bf16, bf16)
WMMA(v_wmma_f16_16x16x16_f16, F16, 8, f16, f16)
WMMA(v_wmma_i32_16x16x16_iu8, I32, 4, in->options & SIGNED_A ? i8 : u8,
     in->options & SIGNED_B ? i8 : u8)
