// Loads, stores and atomics, the same for every address space.
#pragma once

#include "../core/vector.h"

// The decoder puts the operands of every access in this order.
enum { DATA, ADDRESS, BASE, SCALAR_OFFSET, RETURNED, SECOND_DATA };

typedef struct {
  I32 offset;  // the instruction's immediate offset
  U32 skip;    // from the start of the lane's access
  U32 size;
  uint8_t *nowhere;  // dummy target for a lane that is masked or out of a buffer's range
} Span;

// Finds each lane's bytes. False if some lane has only part of them in range.
typedef bool Locate(Wave *w, const Instruction *in, Span span, uint8_t *places[64]);
uint8_t *in_lds(Wave *w, const Instruction *in, U32 offset, U32 size);

void load_dwords(Wave *w, const Instruction *in, Locate *locate, I32 offset, U32 count,
                 U32 to[][64]);
void write_dwords(Wave *w, Operand to, U32 from[][64]);
void store_dwords(Wave *w, const Instruction *in, Locate *locate, I32 offset, Operand from);
void load_part(Wave *w, const Instruction *in, Locate *locate, U32 size, bool is_signed);
void store_part(Wave *w, const Instruction *in, Locate *locate, U32 size);

typedef U32 Update(U32 old, U32 a, U32 b);
void update_atomically(Wave *w, const Instruction *in, Locate *locate, Update *update);

#define PARTS(space, bits)                                                \
  OPERATION(space##_load_u##bits, "load " #space " 1") {                  \
    load_part(w, in, locate_##space, bits / 8, false); }                  \
  OPERATION(space##_load_i##bits, "load " #space " 1") {                  \
    load_part(w, in, locate_##space, bits / 8, true); }                   \
  OPERATION(space##_store_b##bits, "store " #space " 1") {                \
    store_part(w, in, locate_##space, bits / 8); }
#define DWORDS(space, bits, count)                                        \
  OPERATION(space##_load_b##bits, "load " #space " " #count) {            \
    U32 data[count][64];                                                  \
    load_dwords(w, in, locate_##space, in->immediate[0], count, data);    \
    write_dwords(w, in->operand[DATA], data); }                           \
  OPERATION(space##_store_b##bits, "store " #space " " #count) {          \
    store_dwords(w, in, locate_##space, in->immediate[0], in->operand[DATA]); }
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
