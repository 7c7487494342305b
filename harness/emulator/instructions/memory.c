// Global, buffer, scratch, flat and scalar memory.
#include "access.h"

// False if no one region holds all the places.
INLINED bool find_region(Wave *w, const Instruction *in, Places *p) {
  const Region **last = &w->group->last_region[in - w->kernel->module->instructions];
  U64 first = p->base + p->low, extent = (U64)p->high - p->low + p->size;
  if (!*last || !holds(*last, first, extent)) *last = region_holding(first, extent);
  p->region = *last;
  if (!p->region) EACH_LANE_OF(p->lanes, l) region_of(w, in, p->base + p->offset[l], p->size);
  return p->region;
}

static bool take_mapped(Wave *w, const Instruction *in, Places *p, U64 base, U64 lanes, U32 size) {
  take_lanes(w, p, base, lanes, size);
  return find_region(w, in, p);
}

static inline U64 wide_address(const Wave *w, const Instruction *in, size_t lane) {
  return REGISTERS_AT(ADDRESS)[0][lane] | (U64)REGISTERS_AT(ADDRESS)[1][lane] << 32;
}

// Sets the offsets of 64-bit addresses from `base`. False if one of them does not fit 32 bits.
static bool take_offsets(const Wave *w, const Instruction *in, U64 base, U64 lanes,
                         Places *restrict p) {
  const U32 *low = REGISTERS_AT(ADDRESS)[0], *high = REGISTERS_AT(ADDRESS)[1];
  U32 base_low = (U32)base, base_high = base >> 32, far = 0;
  EACH_HALF(first) {
    U32 bits = lanes >> first;
    for (size_t i = 0; i < 32; i++) {
      size_t l = first + i;
      p->offset[l] = low[l] - base_low;
      far |= (high[l] - base_high - (low[l] < base_low)) & -(U32)((bits & LANE_BIT[i]) != 0);
    }
  }
  return !far;
}

static bool locate_global(Wave *w, const Instruction *in, Span span, U64 lanes,
                          Places *restrict p) {
  I64 offset = (I64)span.offset + span.skip;
  if (in->operand[BASE].count) {
    EACH_LANE(l) p->offset[l] = REGISTERS_AT(ADDRESS)[0][l];
    return take_mapped(w, in, p, scalar_pair(w, in->operand[BASE].index) + offset, lanes,
                       span.size);
  }
  U64 base = wide_address(w, in, __builtin_ctzll(lanes)) - (1u << 31);
  if (take_offsets(w, in, base, lanes, p))
    return take_mapped(w, in, p, base + offset, lanes, span.size);
  return false;
}

// `p` has each lane's offset into its own scratch.
static bool take_scratch(Wave *w, const Instruction *in, Places *p, U64 lanes, U32 size) {
  U32 limit = w->kernel->scratch_bytes;
  take_lanes(w, p, (uintptr_t)w->scratch, lanes, size);
  for (size_t l = 0; (U64)p->high + size > limit; l++) {
    if ((U64)p->offset[l] + size > limit)
      fault(w, in, "out-of-bounds access to %u bytes at offset %d of a lane's scratch of %u", size,
            (I32)p->offset[l], limit);
  }
  EACH_LANE(l) p->offset[l] += (U32)l * limit;
  p->high += (w->lanes - 1) * limit;
  p->region = NULL;
  return true;
}

static bool locate_scratch(Wave *w, const Instruction *in, Span span, U64 lanes,
                           Places *restrict p) {
  Operand base = in->operand[BASE];
  U32 start = (base.count ? w->s[base.index] : 0) + span.offset + span.skip;
  U32 has_own = in->operand[ADDRESS].count ? ~0u : 0;
  EACH_LANE(l) p->offset[l] = start + (REGISTERS_AT(ADDRESS)[0][l] & has_own);
  return take_scratch(w, in, p, lanes, span.size);
}

static bool locate_flat(Wave *w, const Instruction *in, Span span, U64 lanes, Places *p) {
  U64 offset = (I64)span.offset + span.skip;
  U32 aperture = (wide_address(w, in, __builtin_ctzll(lanes)) + offset) >> 32;
  if (aperture != SCRATCH_APERTURE && aperture != LDS_APERTURE)
    return locate_global(w, in, span, lanes, p);
  if (!take_offsets(w, in, ((U64)aperture << 32) - offset, lanes, p)) return false;
  if (aperture == SCRATCH_APERTURE) return take_scratch(w, in, p, lanes, span.size);
  take_lanes_of_lds(w, in, p, lanes, span.size);
  return true;
}

// How many bytes a raw buffer's descriptor allows.
static U64 range_of(const Wave *w, const Instruction *in, const U32 descriptor[4]) {
  enum { ADD_THREAD_ID = 1 << 23, SWIZZLED = 3 << 14, IF_NOT_EMPTY = 2, BY_OFFSET = 3 };
  U32 stride = descriptor[1] >> 16 & 0x3fff, check = descriptor[3] >> 28 & 3;
  // With no index, gfx942 takes a stride only as a hint on how to spread over its caches.
  bool is_raw = is_rdna(w->kernel) ? !stride && !(descriptor[1] >> 16 & SWIZZLED) && check >= 2
                                   : !(descriptor[1] >> 31) && (!stride || descriptor[1] >> 30);
  if (!is_raw || descriptor[3] & ADD_THREAD_ID) unsupported(w, in, "a buffer that is not raw");
  return is_rdna(w->kernel) && check == IF_NOT_EMPTY && descriptor[2] ? ~0ull : descriptor[2];
}

// Out of the descriptor's range, a dword reads zero and is not written. That is how IREE masks.
static bool locate_buffer(Wave *w, const Instruction *in, Span span, U64 lanes,
                          Places *restrict p) {
  const U32 *descriptor = &w->s[in->operand[BASE].index];
  U32 shared = w->s[in->operand[SCALAR_OFFSET].index],
      has_own = in->operand[ADDRESS].count ? ~0u : 0;
  U64 base = (descriptor[0] | (U64)(descriptor[1] & 0xffff) << 32) + shared + span.skip;
  U64 range = range_of(w, in, descriptor), reach = (U64)span.skip + span.size;
  EACH_LANE(l) p->offset[l] = (REGISTERS_AT(ADDRESS)[0][l] & has_own) + span.offset;
  take_lanes(w, p, base, lanes, span.size);
  if (p->high + reach + shared > range) {
    EACH_LANE_OF(lanes, l) {
      if (p->offset[l] + reach + shared <= range) continue;
      if (p->offset[l] + reach <= range)
        unsupported(w, in, "a range check that depends on whether the scalar offset counts");
      if ((U64)p->offset[l] + span.skip + 4 <= range) return false;
      lanes &= ~(1ull << l);
    }
    if (!(p->lanes = lanes)) return true;
    take_lanes(w, p, base, lanes, span.size);
  }
  return find_region(w, in, p);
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

#define INTO_LDS(space, suffix, size) \
  OPERATION(space##_load_lds_##suffix, "load_lds " #space) { \
    load_into_lds(w, in, locate_##space, size); }
#define ALL_INTO_LDS(space) \
  INTO_LDS(space, u8, 1) INTO_LDS(space, u16, 2) INTO_LDS(space, b32, 4) \
  INTO_LDS(space, b96, 12) INTO_LDS(space, b128, 16)
ALL_INTO_LDS(global) ALL_INTO_LDS(buffer)

static void load_scalars(Wave *w, const Instruction *in, U32 size, bool is_signed) {
  U32 *to = &w->s[in->operand[DATA].index];
  U64 address = scalar_pair(w, in->operand[BASE].index) + in->immediate[0];
  address = (address + w->s[in->operand[SCALAR_OFFSET].index]) & -(U64)MIN(size, 4);
  Places p;
  EACH_LANE(l) p.offset[l] = 0;
  take_mapped(w, in, &p, address, w->all_lanes, size);
  p.lanes = 1;
  *to = 0;
  memcpy(to, (const void *)(uintptr_t)address, size);
  if (w->group->footprints) note_access(w, in, &p, NULL);
  if (w->group->dispatch->trial) tried_read(w, in, &p, 0, (uint8_t *)to);
  if (is_signed) *to = signed_field(*to, 0, 8 * size);
}

#define SCALAR_LOAD(suffix, count, size, is_signed) \
  OPERATION(s_load_##suffix, "scalar_load " #count) { load_scalars(w, in, size, is_signed); }
#define SCALAR_DWORDS(bits, count) SCALAR_LOAD(b##bits, count, 4 * count, false)
SCALAR_DWORDS(32, 1) SCALAR_DWORDS(64, 2) SCALAR_DWORDS(96, 3) SCALAR_DWORDS(128, 4)
SCALAR_DWORDS(256, 8) SCALAR_DWORDS(512, 16)
SCALAR_LOAD(u8, 1, 1, false) SCALAR_LOAD(i8, 1, 1, true)
SCALAR_LOAD(u16, 1, 2, false) SCALAR_LOAD(i16, 1, 2, true)
