// The local data share: the memory of one workgroup.
#include "access.h"

uint8_t *in_lds(Wave *w, const Instruction *in, U32 offset, U32 size) {
  if ((U64)offset + size > w->lds_bytes)
    fault(w, in, "out-of-bounds access to %u bytes at offset %d of an LDS of %u", size, (I32)offset,
          w->lds_bytes);
  return w->lds + offset;
}

static bool locate_ds(Wave *w, const Instruction *in, Span span, uint8_t *places[restrict 64]) {
  const U32 *address = w->v[in->operand[ADDRESS].index];
  uint8_t *lds = w->lds;
  U32 highest = 0;
  EACH_LANE(l) {
    U32 offset = address[l] + span.offset;
    highest = MAX(highest, offset);
    places[l] = (uint8_t *)((uintptr_t)lds + offset);
  }
  U64 active = active_lanes(w);
  EACH_LANE_OF(w->all_lanes & ~active, l) places[l] = span.nowhere;
  if ((U64)highest + span.size > w->lds_bytes)
    EACH_LANE_OF(active, l) in_lds(w, in, address[l] + span.offset, span.size);
  return true;
}

LOADS_AND_STORES(ds)
ATOMICS(ds, ds)

// Two-address accesses. Their offsets count in units of `step` bytes.
#define PAIRS(name, count, step)                                                         \
  OPERATION(ds_load_##name, "load_pair " #count) {                                       \
    U32 data[2 * count][64];                                                             \
    load_dwords(w, in, locate_ds, in->immediate[0] * step, count, data);                 \
    load_dwords(w, in, locate_ds, in->immediate[1] * step, count, data + count);         \
    write_dwords(w, in->operand[DATA], data); }                                          \
  OPERATION(ds_store_##name, "store_pair " #count) {                                     \
    store_dwords(w, in, locate_ds, in->immediate[0] * step, in->operand[DATA]);          \
    store_dwords(w, in, locate_ds, in->immediate[1] * step, in->operand[SECOND_DATA]); }
PAIRS(2addr_b32, 1, 4)
PAIRS(2addr_b64, 2, 8)
PAIRS(2addr_stride64_b32, 1, 256)
PAIRS(2addr_stride64_b64, 2, 512)
