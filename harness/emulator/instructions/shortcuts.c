// Runs a stretch of the commonest f32 instructions in one loop, in the host's vector registers.
//
// Kernels without matrix instructions spend most of their time in these. A shortcut gives the bits
// of its table entry, and leaves to that entry whatever is rare: lanes that are off, and denormals.
#include "../core/vector.h"

#if defined __AVX2__ && defined __F16C__ && defined __FMA__
#include <immintrin.h>

#ifdef __AVX512DQ__
enum { WIDTH = 16 };
#else
enum { WIDTH = 8 };
#endif
typedef float Floats __attribute__((vector_size(4 * WIDTH)));
typedef U32 Bits __attribute__((vector_size(4 * WIDTH)));

// `Seen` has a flag for each of WIDTH places, which is set once a denormal is seen there.
#ifdef __AVX512DQ__
typedef __mmask16 Seen;
INLINED Seen with(Seen so_far, Floats x) {
  return _kor_mask16(_mm512_fpclass_ps_mask(x, 0x20), so_far);
}
INLINED Seen first(Floats x) { return _mm512_fpclass_ps_mask(x, 0x20); }
INLINED bool is_clear(Seen seen) { return _kortestz_mask16_u8(seen, seen); }
INLINED Floats fused(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINED Floats widened(Bits x) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)x)); }
#else
typedef Bits Seen;
INLINED Seen first(Floats x) { return (Bits)(((Bits)x << 1) - 1 < 0xffffff); }
INLINED Seen with(Seen so_far, Floats x) { return so_far | first(x); }
INLINED bool is_clear(Seen seen) { return !_mm256_movemask_ps((Floats)seen); }
INLINED Floats fused(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINED Floats widened(Bits x) {
  __m256i low = (__m256i)(x & 0xffff);
  return _mm256_cvtph_ps(
      _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}
#endif

typedef enum { FMA, MIX, MUL, ADD, SUB, WAIT, KINDS } Kind;
static const char *const NAMES[] = {"v_fma_f32 ", "v_fma_mix_f32 ", "v_mul_f32 ",
                                    "v_add_f32 ", "v_sub_f32 ",     "s_waitcnt "};
static Handler *entries[KINDS];

// Where a source is. The commonest mixes of these have code of their own, which immediate[1] names.
typedef enum { WHOLE, LOW, HIGH, OTHER, LAST_RESULT } Source;
#define PATTERN(kind, a, b, c) \
  ((kind) <= MIX ? 1 + 9 * ((c) == WHOLE ? 0 : (c) - HIGH) + 3 * (a) + (b) : 26 + (kind))

#define EACH_PART(i) _Pragma("GCC unroll 8") for (size_t i = 0; i < lanes / WIDTH; i++)

static Source source_of(Operand x) {
  if (x.type == TYPE_F16) return x.select == WORD_1 ? HIGH : LOW;
  return x.flags == (PLAIN | VECTOR) ? WHOLE : OTHER;
}

INLINED void fetch(const Wave *w, Operand x, Source source, size_t lanes, Floats *to) {
  const Bits *from = (const Bits *)w->v[x.index];
  U32 sign = x.flags & NEG ? 1u << 31 : 0;
  if (source == WHOLE) EACH_PART(i) to[i] = (Floats)from[i];
  else if (source == LOW) EACH_PART(i) to[i] = widened(from[i]);
  else if (source == HIGH) EACH_PART(i) to[i] = widened(from[i] >> 16);
  else if (x.flags & VECTOR) EACH_PART(i) to[i] = (Floats)(from[i] ^ sign);
  else EACH_PART(i) to[i] = (Floats)((Bits){0} + (w->s[x.index] ^ sign));
}

// `d` has the last result, and gets this one. False, with nothing written, if it met a denormal.
INLINED bool compute(Wave *w, const Instruction *in, size_t lanes, Floats *d, Kind kind,
                     Source of_a, Source of_b, Source of_c) {
  Floats a[64 / WIDTH], b[64 / WIDTH], c[64 / WIDTH];
  fetch(w, in->operand[1], of_a, lanes, a);
  fetch(w, in->operand[2], of_b, lanes, b);
  if (of_c == LAST_RESULT) EACH_PART(i) c[i] = d[i];
  else if (kind <= MIX) fetch(w, in->operand[3], of_c, lanes, c);
  else EACH_PART(i) c[i] = a[i];
  if (kind <= MIX) EACH_PART(i) d[i] = fused(a[i], b[i], c[i]);
  else if (kind == MUL) EACH_PART(i) d[i] = a[i] * b[i];
  else EACH_PART(i) d[i] = kind == ADD ? a[i] + b[i] : a[i] - b[i];
  Seen seen = first(d[0]);
  EACH_PART(i) {
    if (i) seen = with(seen, d[i]);
    if (of_a != LOW && of_a != HIGH) seen = with(seen, a[i]);
    if (of_b != LOW && of_b != HIGH) seen = with(seen, b[i]);
    if (kind <= MIX && of_c != LAST_RESULT) seen = with(seen, c[i]);
  }
  if (__builtin_expect(!is_clear(seen), 0)) return false;
  Floats *to = (Floats *)w->v[in->operand[0].index];
  EACH_PART(i) to[i] = d[i];
  return true;
}

#define CASE(kind, a, b, c) \
  case PATTERN(kind, a, b, c): if (!compute(w, in, lanes, d, kind, a, b, c)) return in; continue;
#define CASES_OF_B(a, c) CASE(FMA, a, WHOLE, c) CASE(FMA, a, LOW, c) CASE(FMA, a, HIGH, c)
#define CASES_OF_A(c) CASES_OF_B(WHOLE, c) CASES_OF_B(LOW, c) CASES_OF_B(HIGH, c)

// Returns the first instruction that it did not run.
INLINED const Instruction *run_until(Wave *w, const Instruction *in, const Instruction *end,
                                     size_t lanes) {
  while (in < end && in->shortcut == WAIT) in++;
  Floats d[64 / WIDTH];
  // A branch may have led here, so the first one takes its last result from the register.
  if (in < end && in->shortcut <= MIX)
    fetch(w, in->operand[3], source_of(in->operand[3]), lanes, d);
  else EACH_PART(i) d[i] = (Floats){0};
  EACH_PART(i) if (!is_clear(first(d[i]))) return in;
  for (; in < end; in++) {
    switch (in->immediate[1]) {
      CASES_OF_A(WHOLE) CASES_OF_A(OTHER) CASES_OF_A(LAST_RESULT)
      CASE(MUL, WHOLE, WHOLE, WHOLE) CASE(ADD, WHOLE, WHOLE, WHOLE) CASE(SUB, WHOLE, WHOLE, WHOLE)
      case PATTERN(WAIT, 0, 0, 0): continue;
    }
    const Operand *x = in->operand;
    if (!compute(w, in, lanes, d, in->shortcut, source_of(x[1]), source_of(x[2]), source_of(x[3])))
      return in;
  }
  return in;
}

static void run_shortcuts(Wave *w, const Instruction *in) {
  const Instruction *end = w->next = in + in->stretch;
  if (active_lanes(w) == w->all_lanes && w->mode & KEEPS_OTHER_IN)
    in = w->lanes == 32 ? run_until(w, in, end, 32) : run_until(w, in, end, 64);
  for (; in < end; in++) entries[in->shortcut](w, in);
}

static bool is_simple(Operand x) {
  if (x.type == TYPE_F16) return x.flags == VECTOR && x.select <= WORD_1;
  return !(x.flags & ~(PLAIN | VECTOR | NEG)) && x.select == DWORD;
}

static Kind kind_of(const Instruction *in, bool follows_waits) {
  Kind kind = 0;
  while (kind < KINDS && entries[kind] != in->run) kind++;
  if (kind == WAIT) return follows_waits ? KINDS : WAIT;
  bool is_plain = in->operand[0].flags == (PLAIN | VECTOR) && !in->checked;
  for (int place = 1; place < 4; place++) is_plain &= is_simple(in->operand[place]);
  return is_plain ? kind : KINDS;
}

// `last` is the instruction that computed before it in its stretch, if any did.
static I32 pattern_of(const Instruction *in, const Instruction *last) {
  Source a = source_of(in->operand[1]), b = source_of(in->operand[2]),
         c = source_of(in->operand[3]);
  if (in->shortcut > MIX)
    return in->shortcut == WAIT || (a == WHOLE && b == WHOLE) ? PATTERN(in->shortcut, 0, 0, 0) : 0;
  if (c == WHOLE && last && last->operand[0].index == in->operand[3].index) c = LAST_RESULT;
  return a == OTHER || b == OTHER || c == LOW || c == HIGH ? 0 : PATTERN(FMA, a, b, c);
}

void take_shortcuts(Module *m, bool follows_waits) {
  for (Kind kind = 0; kind < KINDS; kind++) entries[kind] = handler_of(NAMES[kind]);
  Instruction *end = m->instructions + m->header->instructions, *in, *last = NULL;
  for (in = m->instructions; in < end; in++) {
    in->shortcut = kind_of(in, follows_waits);
    if (in->shortcut < KINDS) in->immediate[1] = pattern_of(in, last), in->run = run_shortcuts;
    if (in->shortcut != WAIT) last = in->shortcut < KINDS ? in : NULL;
  }
  // Each instruction of a stretch can start one. The module's last instruction is in none.
  while (in-- > m->instructions) {
    in->stretch = in->shortcut < KINDS;
    if (in->stretch && in[1].stretch && in[1].stretch < UINT8_MAX)
      in->stretch += in[1].stretch, in->weight += in[1].weight;
  }
}
#else
void take_shortcuts(UNUSED Module *m, UNUSED bool follows_waits) {}
#endif
