// Moves data between registers and the host addresses that an address space has resolved.
#include "access.h"

static uint8_t zeros[16], discarded[16];

// The commonest access, four dwords a lane, moves four lanes at a time.
typedef U32 Quad __attribute__((vector_size(16), aligned(1)));

static inline void transpose(Quad q[4]) {
  Quad ab = {q[0][0], q[1][0], q[0][1], q[1][1]}, cd = {q[2][0], q[3][0], q[2][1], q[3][1]};
  Quad ef = {q[0][2], q[1][2], q[0][3], q[1][3]}, gh = {q[2][2], q[3][2], q[2][3], q[3][3]};
  q[0] = (Quad){ab[0], ab[1], cd[0], cd[1]}, q[1] = (Quad){ab[2], ab[3], cd[2], cd[3]};
  q[2] = (Quad){ef[0], ef[1], gh[0], gh[1]}, q[3] = (Quad){ef[2], ef[3], gh[2], gh[3]};
}

static void load_quads(size_t lanes, uint8_t *const places[64], U32 to[][64]) {
  for (size_t l = 0; l < lanes; l += 4) {
    Quad *const *from = (Quad *const *)places + l;
    Quad q[4] = {*from[0], *from[1], *from[2], *from[3]};
    transpose(q);
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) *(Quad *)&to[i][l] = q[i];
  }
}

void load_dwords(Wave *w, const Instruction *in, Locate *locate, I32 offset, U32 count,
                 U32 to[][64]) {
  uint8_t *places[64];
  bool is_whole = locate(w, in, (Span){offset, 0, 4 * count, zeros}, places);
  if (is_whole && count == 4) {
    load_quads(w->lanes, places, to);
    return;
  }
  for (U32 i = 0; i < count; i++) {
    if (!is_whole) locate(w, in, (Span){offset, 4 * i, 4, zeros}, places);
    size_t skip = is_whole ? 4 * i : 0;
    EACH_LANE(l) memcpy(&to[i][l], places[l] + skip, 4);
  }
}

void write_dwords(Wave *w, Operand to, U32 from[][64]) {
  for (U32 i = 0; i < to.count; i++) write_lanes(w, w->v[to.index + i], from[i], active_lanes(w));
}

void store_dwords(Wave *w, const Instruction *in, Locate *locate, I32 offset, Operand from) {
  uint8_t *places[64];
  bool is_whole = locate(w, in, (Span){offset, 0, 4 * from.count, discarded}, places);
  for (U32 i = 0; i < from.count; i++) {
    if (!is_whole) locate(w, in, (Span){offset, 4 * i, 4, discarded}, places);
    size_t skip = is_whole ? 4 * i : 0;
    const U32 *data = w->v[from.index + i];
    EACH_LANE(l) memcpy(places[l] + skip, &data[l], 4);
  }
}

void load_part(Wave *w, const Instruction *in, Locate *locate, U32 size, bool is_signed) {
  typedef uint16_t Unaligned __attribute__((aligned(1)));
  uint8_t *places[64];
  locate(w, in, (Span){in->immediate[0], 0, size, zeros}, places);
  Lanes data;
  if (size == 1) EACH_LANE(l) data.u32[l] = *places[l];
  else EACH_LANE(l) data.u32[l] = *(Unaligned *)places[l];
  U32 spare = 32 - 8 * size;
  if (is_signed) EACH_LANE(l) data.u32[l] = (I32)(data.u32[l] << spare) >> spare;
  commit(w, in, DATA, &data);
}

void store_part(Wave *w, const Instruction *in, Locate *locate, U32 size) {
  uint8_t *places[64];
  locate(w, in, (Span){in->immediate[0], 0, size, discarded}, places);
  SOURCE(U32, data, DATA);
  if (size == 1) EACH_LANE(l) *places[l] = (uint8_t)data_lanes[l];
  else EACH_LANE(l) memcpy(places[l], &data_lanes[l], 2);
}

void update_atomically(Wave *w, const Instruction *in, Locate *locate, Update *update) {
  uint8_t *places[64];
  locate(w, in, (Span){in->immediate[0], 0, 4, discarded}, places);
  Operand data = in->operand[DATA];
  U32 old[1][64] = {{0}};
  EACH_LANE(l) {
    if (places[l] == discarded) continue;
    memcpy(&old[0][l], places[l], 4);
    U32 updated = update(old[0][l], w->v[data.index][l], w->v[data.index + data.count - 1][l]);
    memcpy(places[l], &updated, 4);
  }
  write_dwords(w, in->operand[RETURNED], old);
}
