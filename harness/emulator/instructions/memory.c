// Global, buffer, scratch, flat and scalar memory.
#include "access.h"

// `last` caches the region, so most accesses search only for their first lane.
static inline uint8_t *mapped(Wave *w, const Instruction *in, Region *last, U64 address, U32 size) {
  if (last->size < size || address - last->start > last->size - size)
    *last = region_of(w, in, address, size);
  return (uint8_t *)(uintptr_t)address;
}

static inline U64 wide_address(const Wave *w, Operand address, size_t lane) {
  return w->v[address.index][lane] | (U64)w->v[address.index + 1][lane] << 32;
}

static bool locate_global(Wave *w, const Instruction *in, Span span, uint8_t *places[64]) {
  Operand address = in->operand[ADDRESS], base = in->operand[BASE];
  U64 start = (base.count ? scalar_pair(w, base.index) : 0) + span.offset;
  Region last = {0, 0};
  EACH_LANE(l) places[l] = span.nowhere;
  EACH_LANE_OF(active_lanes(w), l) {
    U64 own = base.count ? w->v[address.index][l] : wide_address(w, address, l);
    places[l] = mapped(w, in, &last, start + own, span.size);
  }
  return true;
}

static uint8_t *in_scratch(Wave *w, const Instruction *in, size_t lane, U32 offset, U32 size) {
  U32 limit = w->kernel->scratch_bytes;
  if ((U64)offset + size > limit)
    fault(w, in, "out-of-bounds access to %u bytes at offset %d of a lane's scratch of %u", size,
          (I32)offset, limit);
  return w->scratch + lane * limit + offset;
}

static bool locate_scratch(Wave *w, const Instruction *in, Span span, uint8_t *places[64]) {
  Operand address = in->operand[ADDRESS], base = in->operand[BASE];
  U32 start = (base.count ? w->s[base.index] : 0) + span.offset;
  EACH_LANE(l) places[l] = span.nowhere;
  EACH_LANE_OF(active_lanes(w), l) {
    U32 own = address.count ? w->v[address.index][l] : 0;
    places[l] = in_scratch(w, in, l, start + own, span.size);
  }
  return true;
}

static bool locate_flat(Wave *w, const Instruction *in, Span span, uint8_t *places[64]) {
  Region last = {0, 0};
  EACH_LANE(l) places[l] = span.nowhere;
  EACH_LANE_OF(active_lanes(w), l) {
    U64 address = wide_address(w, in->operand[ADDRESS], l) + span.offset;
    U32 aperture = address >> 32, offset = (U32)address;
    if (aperture == SCRATCH_APERTURE) places[l] = in_scratch(w, in, l, offset, span.size);
    else if (aperture == LDS_APERTURE) places[l] = in_lds(w, in, offset, span.size);
    else places[l] = mapped(w, in, &last, address, span.size);
  }
  return true;
}

// How many bytes a raw buffer's descriptor allows.
static U64 range_of(const Wave *w, const Instruction *in, const U32 descriptor[4]) {
  enum { ADD_THREAD_ID = 1 << 23, SWIZZLED = 3 << 14, IF_NOT_EMPTY = 2, BY_OFFSET = 3 };
  U32 stride = descriptor[1] >> 16 & 0x3fff, check = descriptor[3] >> 28 & 3;
  // With no index, gfx942 takes a stride only as a hint on how to spread over its caches.
  bool is_raw = w->kernel->is_rdna ? !stride && !(descriptor[1] >> 16 & SWIZZLED) && check >= 2
                                   : !(descriptor[1] >> 31) && (!stride || descriptor[1] >> 30);
  if (!is_raw || descriptor[3] & ADD_THREAD_ID) unsupported(w, in, "a buffer that is not raw");
  return w->kernel->is_rdna && check == IF_NOT_EMPTY && descriptor[2] ? ~0ull : descriptor[2];
}

// Out of the descriptor's range, a dword reads zero and is not written. That is how IREE masks.
static bool locate_buffer(Wave *w, const Instruction *in, Span span, uint8_t *places[64]) {
  const U32 *descriptor = &w->s[in->operand[BASE].index];
  Operand address = in->operand[ADDRESS];
  U32 shared = w->s[in->operand[SCALAR_OFFSET].index];
  U64 start = (descriptor[0] | (U64)(descriptor[1] & 0xffff) << 32) + shared;
  U64 range = range_of(w, in, descriptor);
  Region last = {0, 0};
  bool is_whole = true;
  EACH_LANE(l) places[l] = span.nowhere;
  EACH_LANE_OF(active_lanes(w), l) {
    U64 offset = (U64)((address.count ? w->v[address.index][l] : 0) + span.offset) + span.skip;
    if (offset + span.size + shared <= range)
      places[l] = mapped(w, in, &last, start + offset, span.size);
    else if (offset + span.size <= range)
      unsupported(w, in, "a range check that depends on whether the scalar offset counts");
    else if (offset + 4 <= range)
      is_whole = false;
  }
  return is_whole;
}

static U32 sums_of_halves(U32 a, U32 b) {
  U32 high = to_half(from_half(a >> 16) + from_half(b >> 16));
  return high << 16 | to_half(from_half(a) + from_half(b));
}

#define MEMORY_ATOMICS(space)                                               \
  ATOMICS(space, space##_atomic)                                            \
  ATOMIC(space, space##_atomic_swap_b32, 1, a)                              \
  ATOMIC(space, space##_atomic_cmpswap_b32, 2, old == b ? a : old)          \
  ATOMIC(space, space##_atomic_pk_add_f16, 1, sums_of_halves(old, a))

LOADS_AND_STORES(global) MEMORY_ATOMICS(global)
LOADS_AND_STORES(buffer) MEMORY_ATOMICS(buffer)
LOADS_AND_STORES(scratch)
LOADS_AND_STORES(flat)

static void load_scalars(Wave *w, const Instruction *in) {
  Operand to = in->operand[DATA];
  U64 address = scalar_pair(w, in->operand[BASE].index) + in->immediate[0];
  address = (address + w->s[in->operand[SCALAR_OFFSET].index]) & ~3ull;
  Region none = {0, 0};
  memcpy(&w->s[to.index], mapped(w, in, &none, address, 4 * to.count), 4 * to.count);
}

#define SCALAR_LOAD(bits, count) \
  OPERATION(s_load_b##bits, "scalar_load " #count) { load_scalars(w, in); }
SCALAR_LOAD(32, 1) SCALAR_LOAD(64, 2) SCALAR_LOAD(128, 4) SCALAR_LOAD(256, 8) SCALAR_LOAD(512, 16)
