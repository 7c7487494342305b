// The local data share: the memory of one workgroup.
#include "access.h"

void take_lanes_of_lds(Wave *w, const Instruction *in, Places *p, U64 lanes, U32 size) {
  take_lanes(w, p, w->lds->start, lanes, size);
  p->region = w->lds;
  if ((U64)p->high + size <= w->lds->size) return;
  EACH_LANE_OF(lanes, l) {
    if ((U64)p->offset[l] + size > w->lds->size)
      fault(w, in, "out-of-bounds access to %u bytes at offset %d of an LDS of %u", size,
            (I32)p->offset[l], (U32)w->lds->size);
  }
}

static bool locate_ds(Wave *w, const Instruction *in, Span span, U64 lanes, Places *restrict p) {
  const U32 *address = *REGISTERS_AT(ADDRESS);
  EACH_LANE(l) p->offset[l] = address[l] + span.offset + span.skip;
  take_lanes_of_lds(w, in, p, lanes, span.size);
  return true;
}

LOADS_AND_STORES(ds)
ATOMICS(ds, ds)

static void load_pair(Wave *w, const Instruction *in, U32 count, U32 step) {
  // The half that may overwrite the address comes last.
  U32 last = in->operand[ADDRESS].index - in->operand[DATA].index >= count;
  for (U32 n = 0, half = !last; n < 2; n++, half = !half) {
    Span span = {in->immediate[half] * step, 0, 4 * count};
    load(w, in, locate_ds, span, active_lanes(w), REGISTERS_AT(DATA) + half * count);
  }
}

static void store_pair(Wave *w, const Instruction *in, U32 count, U32 step) {
  for (U32 half = 0; half < 2; half++) {
    Span span = {in->immediate[half] * step, 0, 4 * count};
    store(w, in, locate_ds, span, REGISTERS_AT(half ? SECOND_DATA : DATA));
  }
}

// Two-address accesses. Their offsets count in units of `step` bytes.
#define PAIRS(name, count, step)                                                        \
  OPERATION(ds_load_##name, "load_pair " #count) { load_pair(w, in, count, step); }     \
  OPERATION(ds_store_##name, "store_pair " #count) { store_pair(w, in, count, step); }
PAIRS(2addr_b32, 1, 4)
PAIRS(2addr_b64, 2, 8)
PAIRS(2addr_stride64_b32, 1, 256)
PAIRS(2addr_stride64_b64, 2, 512)

// Each 16 lanes read a matrix of 16 columns, row by row, and lane j receives column j.
#define TRANSPOSED(name, Item)                                                       \
  OPERATION(name, "load ds 2") {                                                     \
    enum { ROWS = 8 / sizeof(Item) };                                                \
    if (active_lanes(w) != w->all_lanes) unsupported(w, in, "a transposing load with lanes off"); \
    _Alignas(64) U32 data[2][64];                                                    \
    load(w, in, locate_ds, (Span){in->immediate[0], 0, 8}, w->all_lanes, data);      \
    union { U32 dwords[64][2]; Item items[4][ROWS][16]; } read;                      \
    EACH_LANE(l) read.dwords[l][0] = data[0][l], read.dwords[l][1] = data[1][l];     \
    EACH_LANE(l) {                                                                   \
      U64 column = 0;                                                                \
      for (size_t r = 0; r < ROWS; r++)                                              \
        column |= (U64)read.items[l / 16][r][l % 16] << 64 / ROWS * r;               \
      REGISTERS_AT(DATA)[0][l] = (U32)column, REGISTERS_AT(DATA)[1][l] = column >> 32; \
    } }
TRANSPOSED(ds_load_b64_tr_b16, uint16_t)
TRANSPOSED(ds_load_b64_tr_b8, uint8_t)
