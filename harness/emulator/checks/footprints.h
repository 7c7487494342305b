// The logs of accesses that a thread keeps for its workgroup.
#pragma once

#include "checks.h"

enum { MAX_LOGGED = 1 << 15, CLEAN_PHASES = 1 << 12, MAX_STORED_REGIONS = 16 };

typedef struct {
  Footprint *entries;
  size_t count, room;
} Log;

typedef struct {
  U64 first, end;  // bits of the map. Empty while `end` is 0.
} Hull;

// Most loads read what no store comes near. Of those, only the hull is kept.
typedef struct {
  Hull hull;
  bool is_near_stores;
} Load;

struct Footprints {
  Log lds, global;  // of this phase, and of this workgroup
  Marks marks;      // scratch space, clear between checks
  Load *loads;      // for each instruction
  Hull stored[MAX_STORED_REGIONS + 1];  // by this workgroup, up to an empty one
  const Region *stored_in[MAX_STORED_REGIONS];
  U32 phase;
  bool knows_loads, is_suspect;
  U64 clean[CLEAN_PHASES];  // hashes of LDS logs. Nearly every phase repeats an earlier one.
};

static inline Hull hull_of(const Places *p) {
  return (Hull){first_bit(p) + p->low, first_bit(p) + p->high + p->size};
}
static inline bool meet(Hull a, Hull b) { return a.first < b.end && b.first < a.end; }

static inline bool is_direct_load(const Footprint *f) {
  return (f->in->queues & ANY_QUEUE) == VECTOR_QUEUE;
}

static inline U64 mixed(U64 hash, U64 value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

U64 digest_of(const Wave *w, const U32 lanes[64]);
void suspect(Workgroup *g);
// Whether any entry conflicts with one of another wave. They are of one phase, and sorted by wave.
bool waves_overlap(Marks *marks, const Footprint *first, const Footprint *end);
void check_lds(Workgroup *g);
