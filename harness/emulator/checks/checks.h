// The checks for races and missing waits.
//
// A phase is the stretch of a workgroup from one barrier to the next. Two accesses are unordered if
// they come from different workgroups, or from different waves in the same phase. A load lasts
// until its wait, so it belongs to every phase up to that one.
#pragma once

#include "../core/dispatch.h"

// The bytes that one instruction reaches, all in one region. Lane l has `size` at base + offset[l].
typedef struct {
  _Alignas(64) U32 offset[64];  // a lane that takes no part repeats another's
  U64 base, lanes;
  U32 low, high, size;   // the extremes of the offsets
  const Region *region;  // NULL for scratch, which no other wave can reach
} Places;

enum { REGISTERS = FIRST_CONSTANT + VECTOR_REGISTERS, OPERANDS = 8 };

static inline U32 first_register(Operand x) {
  return x.index + (x.flags & VECTOR ? FIRST_CONSTANT : 0);
}
static inline U32 register_count(Operand x) {
  return x.flags & VECTOR || x.index < DISCARDED ? x.count : 0;
}
static inline int loaded_place(const Instruction *in) {
  return in->queues & LOADS_DATA ? DATA : in->queues & LOADS_RETURNED ? RETURNED : -1;
}

// Which halves of its registers an operand touches: 1 is the lower, and 2 the upper. Arithmetic
// that keeps the other half writes it back, which on RDNA can undo a load of that half.
static inline U32 halves_of(Operand x, bool is_loaded) {
  static const uint8_t HALVES[] = {3, 1, 2, 1, 1, 2, 2};
  if (is_loaded != !!(x.flags & PRESERVE)) return 3;
  return x.select == DWORD && x.type >= TYPE_U16 && x.type <= TYPE_F16 ? 1 : HALVES[x.select];
}

// Whether a load is sure to finish after an earlier one in those queues.
static inline bool lands_after(const Instruction *load, U32 queues) {
  return queues == (load->queues & ANY_QUEUE) && !(load->queues & OVERTAKES);
}

// A wave stalls while a queue's counter is full, so no more accesses than this are ever open in it.
static inline U32 capacity_of(const Kernel *k, U32 queue) {
  return queue == SCALAR_QUEUE ? UINT8_MAX : queue == LDS_QUEUE && !is_rdna(k) ? 15 : 63;
}

// proven_waits.c: sets `checked`. False if nothing is left that needs the waits to be followed.
bool mark_unproven_uses(Module *m);

// waits.c: registers that are used while a load is still writing them.
void track_waits(Wave *w, const Instruction *in);
void finish_accesses(Waits *waits, U32 queue, U32 still_open);

// marks.c: one bit for each byte.
typedef struct {
  Places places;
  const Instruction *in;
  U64 ticket, landed;  // its own, and the latest load from memory that had finished before it
  U64 digest;          // of a store to memory: where it goes, and what it writes
  U32 phase, wave;
  bool is_store;
  bool is_late;  // it was issued in an earlier phase, and had not finished at the barrier
} Footprint;

void *reserve(size_t size);  // zeros, for munmap to free. NULL if that fails.
bool create_marks(Marks *marks, U64 bits);
void destroy_marks(Marks *marks, U64 bits);
void mark(Marks *marks, const Footprint *f);
void unmark(Marks *marks, const Footprint *f);
// The bit of the first lane that meets a marked write, or as a store any mark. Else NO_BIT.
U64 conflict(const Marks *marks, const Footprint *f);
bool any_written(const Marks *marks, U64 first, U64 end);
#define NO_BIT UINT64_MAX

static inline U64 first_bit(const Places *p) {
  return p->region->first_bit + p->base - p->region->start;
}

// footprints.c: unordered accesses that overlap, and LDS that is used before its wait.
Footprints *create_footprints(const Dispatch *d);
// `stored` is NULL for a load.
void note_access(Wave *w, const Instruction *in, const Places *p, const U32 stored[][64]);
void check_phase(Workgroup *g);
void check_workgroup(Workgroup *g);
void retire_footprints(Workgroup *g);

// trial.c: whether the order of those accesses matters.
bool is_tried(const Kernel *k);
Trial *create_trial(const Dispatch *d);
void destroy_trial(Trial *trial);
void start_turn(Trial *trial, bool starts_phase, bool starts_group);
void tried_read(Wave *w, const Instruction *in, const Places *p, size_t lane, uint8_t *to);
void tried_load(Wave *w, const Instruction *in, const Places *p);
void tried_wait(Wave *w);
void tried_write(Wave *w, const Instruction *in, const Places *p, size_t lane, const uint8_t *from);
