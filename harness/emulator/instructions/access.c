// Moves data between registers and the places that an address space has resolved.
#include "access.h"

#ifdef __SSE__
#include <immintrin.h>
#endif

typedef U32 Quad __attribute__((vector_size(16), aligned(1)));
typedef uint16_t Unaligned16 __attribute__((aligned(1)));
typedef U32 Unaligned32 __attribute__((aligned(1)));

static inline uint8_t *place_of_lane(const Places *p, size_t lane) {
  return (uint8_t *)(uintptr_t)(p->base + p->offset[lane]);
}

static inline Trial *trial_of(const Wave *w, const Places *p) {
  return p->region ? w->group->dispatch->trial : NULL;
}

static inline void note(Wave *w, const Instruction *in, const Places *p, const U32 stored[][64]) {
  if (w->group->footprints && p->region && p->lanes) note_access(w, in, p, stored);
}

// Reads four dwords a lane, and keeps the two to four that were asked for. Each 16 bytes of a host
// vector transpose four lanes.
#if defined __AVX512F__
#define QUAD_AT(lane) _mm_loadu_ps((const float *)place_of_lane(p, lane))
static void gather_quads(const Wave *w, const Places *restrict p, U32 to[restrict][64]) {
  for (size_t l = 0; l < w->lanes; l += 16) {
    __m512 q[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
      q[i] = _mm512_mask_broadcast_f32x4(_mm512_broadcast_f32x4(QUAD_AT(l + i)), 0xf0,
                                         QUAD_AT(l + i + 4));
      q[i] = _mm512_mask_broadcast_f32x4(q[i], 0xf00, QUAD_AT(l + i + 8));
      q[i] = _mm512_mask_broadcast_f32x4(q[i], 0xf000, QUAD_AT(l + i + 12));
    }
    __m512 ab = _mm512_unpacklo_ps(q[0], q[1]), cd = _mm512_unpacklo_ps(q[2], q[3]);
    __m512 ef = _mm512_unpackhi_ps(q[0], q[1]), gh = _mm512_unpackhi_ps(q[2], q[3]);
    _mm512_storeu_ps(&to[0][l], _mm512_shuffle_ps(ab, cd, 0x44));
    _mm512_storeu_ps(&to[1][l], _mm512_shuffle_ps(ab, cd, 0xee));
    if (p->size > 8) _mm512_storeu_ps(&to[2][l], _mm512_shuffle_ps(ef, gh, 0x44));
    if (p->size > 12) _mm512_storeu_ps(&to[3][l], _mm512_shuffle_ps(ef, gh, 0xee));
  }
}
#else
static void gather_quads(const Wave *w, const Places *restrict p, U32 to[restrict][64]) {
  for (size_t l = 0; l < w->lanes; l += 4) {
    _Alignas(16) Quad q[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) q[i] = *(Quad *)place_of_lane(p, l + i);
#ifdef __SSE__
    __m128 *rows = (__m128 *)q;
    _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]);
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
      if (4 * i < p->size) *(Quad *)&to[i][l] = q[i];
#else
    for (size_t i = 0; 4 * i < p->size; i++)
      *(Quad *)&to[i][l] = (Quad){q[0][i], q[1][i], q[2][i], q[3][i]};
#endif
  }
}
#endif

static inline bool may_read_quads(const Places *p) {
  return p->region && holds(p->region, p->base + p->high, 16);
}

// Reads for every lane, since one that takes no part has a valid place too.
static void gather(const Wave *w, const Places *restrict p, U32 to[restrict][64]) {
  if (p->low == p->high) {
    const uint8_t *place = place_of_lane(p, 0);
    for (U32 i = 0; 4 * i < p->size; i++) {
      U32 same = p->size > 2    ? ((Unaligned32 *)place)[i]
                 : p->size == 2 ? *(Unaligned16 *)place
                                : *place;
      EACH_HALF(first) for (size_t l = 0; l < 32; l++) to[i][first + l] = same;
    }
  } else if (p->size == 16 || (p->size > 4 && may_read_quads(p))) {
    gather_quads(w, p, to);
  } else if (p->size == 1) {
    EACH_LANE(l) to[0][l] = *place_of_lane(p, l);
  } else if (p->size == 2) {
    EACH_LANE(l) to[0][l] = *(Unaligned16 *)place_of_lane(p, l);
  } else {
    for (U32 i = 0; i < p->size / 4; i++)
      EACH_LANE(l) to[i][l] = ((Unaligned32 *)place_of_lane(p, l))[i];
  }
}

static void read_lanes(Wave *w, const Instruction *in, const Places *p, U32 to[][64]) {
  note(w, in, p, NULL);
  EACH_LANE_OF(p->lanes, l) {
    U32 dwords[4] = {0};
    memcpy(dwords, place_of_lane(p, l), p->size);
    if (trial_of(w, p)) tried_read(w, in, p, l, (uint8_t *)dwords);
    for (U32 i = 0; 4 * i < p->size; i++) to[i][l] = dwords[i];
  }
}

static void scatter(Wave *w, const Instruction *in, const Places *p, const U32 from[][64]) {
  note(w, in, p, from);
  if (trial_of(w, p)) {
    EACH_LANE_OF(p->lanes, l) {
      U32 dwords[4];
      for (U32 i = 0; 4 * i < p->size; i++) dwords[i] = from[i][l];
      tried_write(w, in, p, l, (uint8_t *)dwords);
    }
  } else if (p->size == 16) {
    EACH_LANE_OF(p->lanes, l)
      *(Quad *)place_of_lane(p, l) = (Quad){from[0][l], from[1][l], from[2][l], from[3][l]};
  } else if (p->size == 1) {
    EACH_LANE_OF(p->lanes, l) *place_of_lane(p, l) = (uint8_t)from[0][l];
  } else if (p->size == 2) {
    EACH_LANE_OF(p->lanes, l) *(Unaligned16 *)place_of_lane(p, l) = (uint16_t)from[0][l];
  } else {
    for (U32 i = 0; i < p->size / 4; i++)
      EACH_LANE_OF(p->lanes, l) ((Unaligned32 *)place_of_lane(p, l))[i] = from[i][l];
  }
}

// Runs `work` with the places `p` of each dword `i` of each lane. Those can always be located.
#define EACH_PIECE(wanted, work)                                                           \
  EACH_LANE_OF(wanted, lane) for (U32 i = 0; 4 * i < span.size; i++) {                     \
    locate(w, in, (Span){span.offset, 4 * i, MIN(span.size, 4)}, 1ull << lane, &p);        \
    if (p.lanes) work; }

void load(Wave *w, const Instruction *in, Locate *locate, Span span, U64 lanes, U32 to[][64]) {
  if (!lanes) return;
  Places p;
  bool is_whole = locate(w, in, span, lanes, &p),
       is_plain = is_whole && p.lanes && !trial_of(w, &p);
  if (is_plain) note(w, in, &p, NULL);
  if (is_plain && p.lanes == w->all_lanes) {
    gather(w, &p, to);
    return;
  }
  _Alignas(64) U32 data[4][64];
  U32 count = (span.size + 3) / 4;
  if (is_plain) {
    gather(w, &p, data);
    static const U32 ZEROS[64];
    for (U32 i = 0; i < count && p.lanes != lanes; i++) write_lanes(w, data[i], ZEROS, ~p.lanes);
  } else {
    for (U32 i = 0; i < count; i++) EACH_LANE(l) data[i][l] = 0;
    if (!is_whole) EACH_PIECE(lanes, read_lanes(w, in, &p, data + i))
    else if (p.lanes) read_lanes(w, in, &p, data), tried_load(w, in, &p);  // only a trial gets here
  }
  for (U32 i = 0; i < count; i++) write_lanes(w, to[i], data[i], lanes);
}

void store(Wave *w, const Instruction *in, Locate *locate, Span span, const U32 from[][64]) {
  Places p;
  if (!active_lanes(w)) return;
  if (!locate(w, in, span, active_lanes(w), &p))
    EACH_PIECE(active_lanes(w), scatter(w, in, &p, from + i))
  else if (p.lanes) scatter(w, in, &p, from);
}

void load_part(Wave *w, const Instruction *in, Locate *locate, U32 size, bool is_signed) {
  INTO_DESTINATION(
    load(w, in, locate, (Span){in->immediate[0], 0, size}, active_lanes(w), &d->u32);
    U32 spare = 32 - 8 * size;
    if (is_signed) EACH_LANE(l) d->u32[l] = (I32)(d->u32[l] << spare) >> spare;)
}

void store_part(Wave *w, const Instruction *in, Locate *locate, U32 size) {
  SOURCE(U32, data, DATA);
  store(w, in, locate, (Span){in->immediate[0], 0, size}, (const U32 (*)[64])data_lanes);
}

// Lane l's bytes go to M0 + the offset + l slots. A slot is one dword, or four.
void load_into_lds(Wave *w, const Instruction *in, Locate *locate, U32 size) {
  if (!active_lanes(w)) return;
  _Alignas(64) U32 data[4][64];
  load(w, in, locate, (Span){in->immediate[0], 0, size}, active_lanes(w), data);
  Places p;
  U32 start = (w->s[M0] & 0x3ffff) + in->immediate[0], slot = size > 4 ? 16 : 4;
  EACH_LANE(l) p.offset[l] = start + slot * l;
  take_lanes_of_lds(w, in, &p, active_lanes(w), MAX(size, 4));
  scatter(w, in, &p, data);
}

// For the checks an atomic is a load: it races with a plain store, but not with another atomic.
static void update_lanes(Wave *w, const Instruction *in, const Places *p, Update *update,
                         U32 old[][64]) {
  Operand data = in->operand[DATA];
  note(w, in, p, NULL);
  EACH_LANE_OF(p->lanes, l) {
    Unaligned32 *place = (Unaligned32 *)place_of_lane(p, l);
    old[0][l] = *place;
    if (trial_of(w, p)) tried_read(w, in, p, l, (uint8_t *)&old[0][l]);
    *place = update(old[0][l], w->v[data.index][l], w->v[data.index + data.count - 1][l]);
  }
}

void update_atomically(Wave *w, const Instruction *in, Locate *locate, Update *update) {
  if (!active_lanes(w)) return;
  Span span = {in->immediate[0], 0, 4};
  U32 old[1][64] = {{0}};
  Places p;
  if (!locate(w, in, span, active_lanes(w), &p))
    EACH_PIECE(active_lanes(w), update_lanes(w, in, &p, update, old))
  else if (p.lanes) update_lanes(w, in, &p, update, old);
  if (in->operand[RETURNED].count) write_lanes(w, *REGISTERS_AT(RETURNED), *old, active_lanes(w));
}
