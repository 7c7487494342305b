// Data that moves between lanes, or between registers chosen at run time. DPP is in operands.c.
#include "../core/vector.h"

#define VECTOR_AT(place) w->v[in->operand[place].index]
#define SCALAR_AT(place) w->s[in->operand[place].index]

OPERATION(v_readfirstlane_b32, "lanes s v") {
  SCALAR_AT(0) = VECTOR_AT(1)[MAX(trailing_zeros(active_lanes(w)), 0)];
}
OPERATION(v_readlane_b32, "lanes s v s") { SCALAR_AT(0) = VECTOR_AT(1)[SCALAR_AT(2) % w->lanes]; }
OPERATION(v_writelane_b32, "lanes v s s") { VECTOR_AT(0)[SCALAR_AT(2) % w->lanes] = SCALAR_AT(1); }

OP2(v_mbcnt_lo_u32_b32, U32, __builtin_popcount(a & low_bits(l)) + b)
OP2(v_mbcnt_hi_u32_b32, U32, __builtin_popcount(a & low_bits(l < 32 ? 0 : l - 32)) + b)

// Lane l gets operand `data` of lane `from`, or `missing` if that lane is not readable.
#define GATHER(name, form, data, from, readable, missing)           \
  OPERATION(name, form) {                                           \
    U32 result[64];                                                 \
    U64 sources = (readable);                                       \
    EACH_LANE(l) {                                                  \
      U32 lane = (from);                                            \
      result[l] = sources >> lane & 1 ? VECTOR_AT(data)[lane] : (missing); \
    }                                                               \
    write_lanes(w, VECTOR_AT(0), result, active_lanes(w)); }

// RDNA permutes each half of a 64-lane wave separately.
static U32 addressed_lane(const Wave *w, const Instruction *in, size_t l) {
  U32 reach = is_rdna(w->kernel) ? 31 : 63;
  return (l & ~reach) | ((VECTOR_AT(1)[l] + in->immediate[0]) / 4 & reach);
}

static U32 selected_in_row(const Wave *w, const Instruction *in, size_t l) {
  return (l & 48) | (SCALAR_AT(l & 8 ? 3 : 2) >> 4 * (l & 7) & 15);
}

#define FETCHED (in->options & FETCH_INACTIVE ? w->all_lanes : active_lanes(w))
#define ZERO_OR_OLD (in->options & BOUND_CTRL ? 0 : VECTOR_AT(0)[l])
GATHER(ds_bpermute_b32, "permute v v v", 2, addressed_lane(w, in, l), active_lanes(w), 0)
GATHER(ds_swizzle_b32, "swizzle v v", 1, ((const LaneMap *)&w->s[in->lane_map])->source[l],
       active_lanes(w), 0)
GATHER(v_permlane16_b32, "rows v v s s", 1, selected_in_row(w, in, l), FETCHED, ZERO_OR_OLD)
GATHER(v_permlanex16_b32, "rows v v s s", 1, selected_in_row(w, in, l) ^ 16, FETCHED, ZERO_OR_OLD)
// In a wave of 32 it leaves the destination as it is.
GATHER(v_permlane64_b32, "lanes v v", 1, l ^ 32, w->all_lanes, VECTOR_AT(0)[l])

// Swaps the odd rows of the first register with the even rows of the second.
#define SWAP_ROWS(row)                                                                      \
  OPERATION(v_permlane##row##_swap_b32, "lanes v v") {                                      \
    if (active_lanes(w) != w->all_lanes) unsupported(w, in, "a swap of rows with lanes off"); \
    EACH_LANE_OF(w->all_lanes, l) {                                                         \
      if (l & row) continue;                                                                \
      U32 kept = VECTOR_AT(1)[l];                                                           \
      VECTOR_AT(1)[l] = VECTOR_AT(0)[l + row], VECTOR_AT(0)[l + row] = kept;                \
    } }
SWAP_ROWS(16) SWAP_ROWS(32)

OPERATION(ds_permute_b32, "permute v v v") {
  U32 result[64] = {0};
  EACH_LANE_OF(active_lanes(w), l) result[addressed_lane(w, in, l)] = VECTOR_AT(2)[l];
  write_lanes(w, VECTOR_AT(0), result, active_lanes(w));
}

// As on silicon, a register beyond the wave's own reads as v0 and is not written.
static void move_indexed(Wave *w, const Instruction *in, U32 to_index, U32 from_index) {
  Operand to = in->operand[0], from = in->operand[1];
  U64 target = (U64)to.index + to_index, origin = (U64)from.index + from_index;
  if (from.flags & VECTOR) from.index = origin < w->kernel->vgprs ? origin : 0;
  Lanes room;
  const U32 *data = modified_source(w, in, from, &room);
  if (target < w->kernel->vgprs) write_lanes(w, w->v[target], data, active_lanes(w));
}

OPERATION(v_movrels_b32, "dot U32 U32") { move_indexed(w, in, 0, w->s[M0]); }
OPERATION(v_movreld_b32, "dot U32 U32") { move_indexed(w, in, w->s[M0], 0); }
