// Reads and writes vector operands: parts of registers, DPP, signs, denormals, omod and clamp.
#include "vector.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

static const struct {
  U32 start, width;
} PARTS[] = {{0, 32}, {0, 16}, {16, 16}, {0, 8}, {8, 8}, {16, 8}, {24, 8}};

static bool is_narrow(Operand x) { return x.type >= TYPE_U16 && x.type <= TYPE_F16; }
static bool is_wide(Operand x) { return x.type >= TYPE_U64 && x.type <= TYPE_F64; }

// Each lane's half that starts at that bit.
void widen_halves(const Wave *w, F32 *to, const U32 *from, U32 start) {
#if defined __AVX512F__
  for (size_t l = 0; l < w->lanes; l += 16) {
    __m512i halves = _mm512_srli_epi32(_mm512_loadu_si512(from + l), start);
    _mm512_storeu_ps(to + l, _mm512_cvtph_ps(_mm512_cvtepi32_epi16(halves)));
  }
#elif defined __F16C__
  for (size_t l = 0; l < w->lanes; l += 8) {
    __m128i low = _mm_set1_epi32(0xffff);
    __m128i first = _mm_srli_epi32(_mm_loadu_si128((const __m128i *)(from + l)), start);
    __m128i second = _mm_srli_epi32(_mm_loadu_si128((const __m128i *)(from + l + 4)), start);
    __m128i halves = _mm_packus_epi32(_mm_and_si128(first, low), _mm_and_si128(second, low));
    _mm256_storeu_ps(to + l, _mm256_cvtph_ps(halves));
  }
#else
  EACH_LANE(l) to[l] = from_half(from[l] >> start);
#endif
}

static void narrow_to_halves(const Wave *w, Lanes *x) {
#if defined __AVX512F__
  for (size_t l = 0; l < w->lanes; l += 16) {
    __m256i halves = _mm512_cvtps_ph(_mm512_loadu_ps(x->f32 + l), _MM_FROUND_TO_NEAREST_INT);
    _mm512_storeu_si512(x->u32 + l, _mm512_cvtepu16_epi32(halves));
  }
#elif defined __F16C__
  for (size_t l = 0; l < w->lanes; l += 8) {
    __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(x->f32 + l), _MM_FROUND_TO_NEAREST_INT);
    __m128i upper = _mm_unpackhi_epi16(halves, _mm_setzero_si128());
    _mm256_storeu_si256((__m256i *)(x->u32 + l),
                        _mm256_setr_m128i(_mm_cvtepu16_epi32(halves), upper));
  }
#else
  EACH_LANE(l) x->u32[l] = to_half(x->f32[l]);
#endif
}

void write_lanes(const Wave *w, U32 *restrict to, const U32 *restrict from, U64 mask) {
  EACH_HALF(first) {
    U32 bits = mask >> first;
    if (bits == ~0u) {
      memcpy(to + first, from + first, 32 * sizeof(U32));
    } else {
      for (size_t l = 0; l < 32; l++) {
        U32 taken = -(U32)((bits & LANE_BIT[l]) != 0);
        to[first + l] = (from[first + l] & taken) | (to[first + l] & ~taken);
      }
    }
  }
}

// `x` holds the bits of the type. COMPUTE flushes f32.
static void flush_denormals(const Wave *w, Lanes *x, int type) {
  if (type == TYPE_F16) EACH_LANE(l) x->u32[l] &= x->u32[l] & 0x7c00 ? 0xffff : 0x8000;
  if (type == TYPE_F64) EACH_LANE(l) x->u64[l] &= x->u64[l] >> 52 & 0x7ff ? ~0ull : 1ull << 63;
}

static void permute(Wave *w, const Instruction *in, const U32 *from, U32 *to) {
  const LaneMap *map = (const LaneMap *)&w->s[in->lane_map];
  U64 readable = in->options & FETCH_INACTIVE ? w->all_lanes : active_lanes(w), found = 0;
  EACH_LANE(l) {
    U32 lane = map->source[l];
    bool is_found = lane != NO_LANE && readable >> lane & 1;
    to[l] = is_found ? from[lane] : 0;
    found |= (U64)is_found << l;
  }
  w->permuted_lanes = map->written & (in->options & BOUND_CTRL ? ~0ull : found);
}

static void read_mask(const Wave *w, Operand from, U32 *restrict to) {
  EACH_HALF(first) {
    U32 bits = w->s[from.index + first / 32];
    for (size_t l = 0; l < 32; l++) to[first + l] = (bits & LANE_BIT[l]) != 0;
  }
}

static void read_wide(const Wave *w, Operand from, Lanes *restrict to) {
  if (from.flags & VECTOR) {
    const U32 *low = w->v[from.index], *high = w->v[from.index + 1];
    EACH_LANE(l) to->u64[l] = low[l] | (U64)high[l] << 32;
  } else {
    U64 value = scalar_pair(w, from.index);
    EACH_LANE(l) to->u64[l] = value;
  }
  if (from.flags & ABS) EACH_LANE(l) to->u64[l] &= ~0ull >> 1;
  if (from.flags & NEG) EACH_LANE(l) to->u64[l] ^= 1ull << 63;
}

static void read_register(Wave *w, const Instruction *in, Operand from, U32 *restrict to) {
  if (from.flags & PERMUTED) {
    permute(w, in, w->v[from.index], to);
  } else if (from.flags & VECTOR) {
    EACH_HALF(first) memcpy(to + first, w->v[from.index] + first, 32 * sizeof(U32));
  } else {
    U32 value = w->s[from.index];
    EACH_LANE(l) to[l] = value;
  }
  if (from.select != DWORD) {
    U32 down = 32 - PARTS[from.select].width, up = down - PARTS[from.select].start;
    if (from.flags & SEXT) EACH_LANE(l) to[l] = (I32)(to[l] << up) >> down;
    else EACH_LANE(l) to[l] = to[l] << up >> down;
  }
  if (from.type == TYPE_I16) EACH_LANE(l) to[l] = (int16_t)to[l];
  else if (is_narrow(from)) EACH_LANE(l) to[l] &= 0xffff;
  U32 sign = is_narrow(from) ? 0x8000 : 0x80000000;
  if (from.flags & ABS) EACH_LANE(l) to[l] &= ~sign;
  if (from.flags & NEG) EACH_LANE(l) to[l] ^= sign;
}

const void *modified_source(Wave *w, const Instruction *in, Operand from, Lanes *room) {
  bool is_bare_half = from.type == TYPE_F16 && from.flags == VECTOR && from.select <= WORD_1;
  if (is_bare_half && w->mode & KEEPS_OTHER_IN) {
    widen_halves(w, room->f32, w->v[from.index], PARTS[from.select].start);
    return room;
  }
  if (from.type == TYPE_MASK) read_mask(w, from, room->u32);
  else if (is_wide(from)) read_wide(w, from, room);
  else read_register(w, in, from, room->u32);
  if (!(w->mode & KEEPS_OTHER_IN)) flush_denormals(w, room, from.type);
  if (from.type == TYPE_F16) widen_halves(w, room->f32, room->u32, 0);
  return room;
}

static void scale_output(const Wave *w, const Instruction *in, Operand to, Lanes *x) {
  // The manuals differ on whether omod has an effect in the other modes.
  if (w->mode & (IEEE_MODE | (to.type == TYPE_F32 ? KEEPS_F32_OUT : KEEPS_OTHER_OUT)))
    unsupported(w, in, "an output scale in IEEE mode, or with denormals");
  float scale = in->options & MUL_2 ? 2 : in->options & MUL_4 ? 4 : 0.5f;
  EACH_LANE(l) x->f32[l] = flushed(x->f32[l] * scale) + 0.0f;
}

static void write_mask(Wave *w, Operand to, const U32 *flags, U64 written) {
  U64 mask = 0;
  EACH_HALF(first) {
    U32 bits = 0;
    for (size_t l = 0; l < 32; l++) bits |= -flags[first + l] & LANE_BIT[l];
    mask |= (U64)bits << first;
  }
  write_scalar(w, to, mask & written);
}

static void write_wide(Wave *w, Operand to, const Lanes *x, U64 written) {
  U32 low[64], high[64];
  EACH_LANE(l) low[l] = (U32)x->u64[l], high[l] = x->u64[l] >> 32;
  write_lanes(w, w->v[to.index], low, written);
  write_lanes(w, w->v[to.index + 1], high, written);
}

static void write_part(Wave *w, Operand to, U32 *restrict x, U64 written) {
  U32 *old = w->v[to.index];
  if (is_narrow(to)) EACH_LANE(l) x[l] &= 0xffff;
  if (to.select != DWORD) {
    U32 start = PARTS[to.select].start, up = 32 - PARTS[to.select].width;
    U32 kept = to.flags & PRESERVE ? ~(~0u >> up << start) : 0;
    if (to.flags & SEXT) EACH_LANE(l) x[l] = (I32)(x[l] << up) >> (up - start);
    else EACH_LANE(l) x[l] = x[l] << up >> (up - start) | (old[l] & kept);
  }
  write_lanes(w, old, x, written);
}

void modified_commit(Wave *w, const Instruction *in, Operand to, Lanes *x) {
  U64 written = active_lanes(w) & (in->lane_map ? w->permuted_lanes : ~0ull);
  if (to.type == TYPE_MASK) {
    write_mask(w, to, x->u32, written);
    return;
  }
  if (in->options & OUTPUT_SCALE) scale_output(w, in, to, x);
  if (to.flags & CLAMP) EACH_LANE(l) x->f32[l] = x->f32[l] > 0 ? MIN(x->f32[l], 1) : 0;
  if (to.type == TYPE_F16) narrow_to_halves(w, x);
  if (!(w->mode & KEEPS_OTHER_OUT)) flush_denormals(w, x, to.type);
  if (is_wide(to)) write_wide(w, to, x, written);
  else write_part(w, to, x->u32, written);
}
