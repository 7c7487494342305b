// Loads, stores and atomics, the same for every address space.
#pragma once

#include "../checks/checks.h"
#include "../core/vector.h"

typedef struct {
  I32 offset;  // the instruction's immediate offset
  uint16_t skip;  // from the start of the lane's access
  uint16_t size;
} Span;

// Finds the bytes of those `lanes`, less any that a buffer's range masks. False if they must be
// taken a lane and a dword at a time, because they lie in several regions or only partly in range.
typedef bool Locate(Wave *w, const Instruction *in, Span span, U64 lanes, Places *p);

// Completes `p`, whose offsets are set. There must be a lane.
INLINED void take_lanes(const Wave *w, Places *p, U64 base, U64 lanes, U32 size) {
  if (lanes != w->all_lanes) {
    U32 other = p->offset[__builtin_ctzll(lanes)];
    EACH_HALF(first) {
      U32 bits = lanes >> first;
      for (size_t l = 0; l < 32; l++)
        p->offset[first + l] = bits & LANE_BIT[l] ? p->offset[first + l] : other;
    }
  }
  U32 low = UINT32_MAX, high = 0;
  EACH_LANE(l) low = MIN(low, p->offset[l]), high = MAX(high, p->offset[l]);
  p->base = base, p->lanes = lanes, p->low = low, p->high = high, p->size = size;
}

// Completes `p` in the same way, for offsets into LDS. Faults if one is beyond it.
void take_lanes_of_lds(Wave *w, const Instruction *in, Places *p, U64 lanes, U32 size);

// Each of `lanes` gets `span.size` bytes, widened with zeros, and a masked lane gets zeros.
void load(Wave *w, const Instruction *in, Locate *locate, Span span, U64 lanes, U32 to[][64]);
void store(Wave *w, const Instruction *in, Locate *locate, Span span, const U32 from[][64]);
void load_part(Wave *w, const Instruction *in, Locate *locate, U32 size, bool is_signed);
void store_part(Wave *w, const Instruction *in, Locate *locate, U32 size);
void load_into_lds(Wave *w, const Instruction *in, Locate *locate, U32 size);

typedef U32 Update(U32 old, U32 a, U32 b);
void update_atomically(Wave *w, const Instruction *in, Locate *locate, Update *update);

#define REGISTERS_AT(place) (w->v + in->operand[place].index)

#define PARTS(space, bits)                                                \
  OPERATION(space##_load_u##bits, "load " #space " 1") {                  \
    load_part(w, in, locate_##space, bits / 8, false); }                  \
  OPERATION(space##_load_i##bits, "load " #space " 1") {                  \
    load_part(w, in, locate_##space, bits / 8, true); }                   \
  OPERATION(space##_store_b##bits, "store " #space " 1") {                \
    store_part(w, in, locate_##space, bits / 8); }
#define DWORDS(space, bits, count)                                        \
  OPERATION(space##_load_b##bits, "load " #space " " #count) {            \
    Span span = {in->immediate[0], 0, 4 * count};                         \
    load(w, in, locate_##space, span, active_lanes(w), REGISTERS_AT(DATA)); } \
  OPERATION(space##_store_b##bits, "store " #space " " #count) {          \
    Span span = {in->immediate[0], 0, 4 * count};                         \
    store(w, in, locate_##space, span, REGISTERS_AT(DATA)); }
#define LOADS_AND_STORES(space)    \
  PARTS(space, 8) PARTS(space, 16) \
  DWORDS(space, 32, 1) DWORDS(space, 64, 2) DWORDS(space, 96, 3) DWORDS(space, 128, 4)

// `value` may use the old contents and the data registers, a and b.
#define ATOMIC(space, name, count, value)                                            \
  static U32 name##_update(UNUSED U32 old, U32 a, UNUSED U32 b) { return (value); }  \
  OPERATION(name, "atomic " #space " " #count) {                                     \
    update_atomically(w, in, locate_##space, name##_update); }
#define ATOMICS(space, prefix)                                                       \
  ATOMIC(space, prefix##_add_u32, 1, old + a)                                        \
  ATOMIC(space, prefix##_add_f32, 1, bits_of(float_of(old) + float_of(a)))           \
  ATOMIC(space, prefix##_min_u32, 1, MIN(old, a))                                    \
  ATOMIC(space, prefix##_max_u32, 1, MAX(old, a))                                    \
  ATOMIC(space, prefix##_min_i32, 1, MIN((I32)old, (I32)a))                          \
  ATOMIC(space, prefix##_max_i32, 1, MAX((I32)old, (I32)a))                          \
  ATOMIC(space, prefix##_and_b32, 1, old & a)                                        \
  ATOMIC(space, prefix##_or_b32, 1, old | a)                                         \
  ATOMIC(space, prefix##_xor_b32, 1, old ^ a)
