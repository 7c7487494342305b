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
void widen_halves(const Wave *w, F32 *to, const U32 *from);

static inline bool flushes(const Wave *w) { return (w->mode & KEEPS_DENORMALS) != KEEPS_DENORMALS; }
static inline bool is_direct(const Wave *w, Operand x) { return x.flags & PLAIN && !flushes(w); }

// Each lane's value of the operand's type, with its modifiers applied.
static inline const void *source(Wave *w, const Instruction *in, int place, Lanes *room) {
  Operand from = in->operand[place];
  return is_direct(w, from) ? w->v[from.index] : modified_source(w, in, from, room);
}

// Rounds the result, applies the output modifiers, and writes the active lanes.
static inline void commit(Wave *w, const Instruction *in, int place, Lanes *result) {
  Operand to = in->operand[place];
  if (is_direct(w, to)) write_lanes(w, w->v[to.index], result->u32, active_lanes(w));
  else modified_commit(w, in, to, result);
}

#define SOURCE(T, name, place) \
  Lanes name##_room;           \
  const T *name##_lanes = source(w, in, place, &name##_room)
#define COMPUTE_1(result, D, A, first, value) {                       \
    SOURCE(A, a, first);                                              \
    EACH_LANE(l) { A a = a_lanes[l]; ((D *)&result)[l] = (value); } }
#define COMPUTE_2(result, D, A, B, first, value) {                                      \
    SOURCE(A, a, first); SOURCE(B, b, first + 1);                                       \
    EACH_LANE(l) { A a = a_lanes[l]; B b = b_lanes[l]; ((D *)&result)[l] = (value); } }
#define COMPUTE_3(result, D, A, B, C, first, value) {                     \
    SOURCE(A, a, first); SOURCE(B, b, first + 1); SOURCE(C, c, first + 2); \
    EACH_LANE(l) {                                                        \
      A a = a_lanes[l]; B b = b_lanes[l]; C c = c_lanes[l];               \
      ((D *)&result)[l] = (value);                                        \
    } }

#define UNARY(name, D, A, value)        \
  OPERATION(name, "vector " #D " " #A) { \
    Lanes d; COMPUTE_1(d, D, A, 1, value) commit(w, in, 0, &d); }
#define BINARY(name, D, A, B, value)            \
  OPERATION(name, "vector " #D " " #A " " #B) { \
    Lanes d; COMPUTE_2(d, D, A, B, 1, value) commit(w, in, 0, &d); }
#define TERNARY(name, D, A, B, C, value)               \
  OPERATION(name, "vector " #D " " #A " " #B " " #C) { \
    Lanes d; COMPUTE_3(d, D, A, B, C, 1, value) commit(w, in, 0, &d); }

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
