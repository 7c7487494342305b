// Turns an expression on one lane's values, a, b and c, into a vector instruction.
#pragma once

#include "numbers.h"

typedef union {
  _Alignas(64) U32 u32[64];
  F32 f32[64];
  U64 u64[64];
  F64 f64[64];
} Lanes;

const void *modified_source(Wave *w, const Instruction *in, Operand from, Lanes *room);
void modified_commit(Wave *w, const Instruction *in, Operand to, Lanes *result);
void write_lanes(const Wave *w, U32 *to, const U32 *from, U64 mask);
void widen_halves(const Wave *w, F32 *to, const U32 *from, U32 start);

// Each lane's value of the operand's type, with its modifiers applied. f32 is not yet flushed.
INLINED const void *source(Wave *w, const Instruction *in, int place, Lanes *room) {
  Operand from = in->operand[place];
  if (!(from.flags & PLAIN)) return modified_source(w, in, from, room);
  if (from.flags & VECTOR) return w->v[from.index];
  U32 value = w->s[from.index];
  for (size_t l = 0; l < 64; l++) room->u32[l] = value;
  return room;
}

// Rounds the result, applies the output modifiers, and writes the active lanes.
INLINED void commit(Wave *w, const Instruction *in, int place, Lanes *result) {
  Operand to = in->operand[place];
  if (to.flags & PLAIN) write_lanes(w, w->v[to.index], result->u32, active_lanes(w));
  else modified_commit(w, in, to, result);
}

// The register itself, if it takes every lane's result as it is. Otherwise `room`, to commit.
INLINED Lanes *destination(Wave *w, const Instruction *in, Lanes *room) {
  Operand to = in->operand[0];
  return to.flags & PLAIN && active_lanes(w) == w->all_lanes ? (Lanes *)w->v[to.index] : room;
}

// Flushing f32 inside the loop costs less than a pass of its own.
#define FLUSHED(T, x, kept) \
  __builtin_choose_expr(TYPE_##T == TYPE_F32, flushed_to(x, kept), x)
#define SOURCE(T, name, place) \
  Lanes name##_room;           \
  const T *name##_lanes = source(w, in, place, &name##_room)
#define LANE(T, name) T name = FLUSHED(T, name##_lanes[l], kept_in)
// A lane reads only its own place, so the result may lie over a source.
#define COMPUTE(result, D, lanes, value) {                        \
    UNUSED U32 kept_in = w->kept_in, kept_out = w->kept_out;      \
    D *results = (D *)&(result);                                  \
    INDEPENDENT EACH_LANE(l) {                                    \
      lanes;                                                      \
      D computed = (value);                                       \
      results[l] = FLUSHED(D, computed, kept_out);                \
    } }
#define COMPUTE_1(result, D, A, first, value) { \
    SOURCE(A, a, first); COMPUTE(result, D, LANE(A, a), value) }
#define COMPUTE_2(result, D, A, B, first, value) { \
    SOURCE(A, a, first); SOURCE(B, b, first + 1); \
    COMPUTE(result, D, LANE(A, a); LANE(B, b), value) }
#define COMPUTE_3(result, D, A, B, C, first, value) {                      \
    SOURCE(A, a, first); SOURCE(B, b, first + 1); SOURCE(C, c, first + 2); \
    COMPUTE(result, D, LANE(A, a); LANE(B, b); LANE(C, c), value) }
#define INTO_DESTINATION(computation) {                 \
    Lanes room, *d = destination(w, in, &room);         \
    computation                                         \
    if (d == &room) commit(w, in, 0, d); }

#define UNARY(name, D, A, value) \
  OPERATION(name, "vector " #D " " #A) INTO_DESTINATION(COMPUTE_1(*d, D, A, 1, value))
#define BINARY(name, D, A, B, value) \
  OPERATION(name, "vector " #D " " #A " " #B) INTO_DESTINATION(COMPUTE_2(*d, D, A, B, 1, value))
#define TERNARY(name, D, A, B, C, value)             \
  OPERATION(name, "vector " #D " " #A " " #B " " #C) \
  INTO_DESTINATION(COMPUTE_3(*d, D, A, B, C, 1, value))

// These also give each lane a flag, such as a carry.
#define BINARY_FLAGGED(name, D, A, B, value, flag)                        \
  OPERATION(name, "flagged " #D " MASK " #A " " #B) {                     \
    Lanes d, flags;                                                       \
    COMPUTE_2(d, D, A, B, 2, (flags.u32[l] = (flag), value))              \
    commit(w, in, 0, &d); commit(w, in, 1, &flags); }
#define TERNARY_FLAGGED(name, D, A, B, C, value, flag)                    \
  OPERATION(name, "flagged " #D " MASK " #A " " #B " " #C) {              \
    Lanes d, flags;                                                       \
    COMPUTE_3(d, D, A, B, C, 2, (flags.u32[l] = (flag), value))           \
    commit(w, in, 0, &d); commit(w, in, 1, &flags); }

// Where all operands have one type.
#define OP1(name, T, value) UNARY(name, T, T, value)
#define OP2(name, T, value) BINARY(name, T, T, T, value)
#define OP3(name, T, value) TERNARY(name, T, T, T, T, value)
