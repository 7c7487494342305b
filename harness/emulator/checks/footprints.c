// Logs where each access goes, and looks for unordered ones that overlap where one of them writes.
//
// An overlap only makes the kernel a suspect, for a trial to decide. So where exactness would be
// dear, this file may suspect too much, but never too little.
#include <stdlib.h>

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

Footprints *create_footprints(const Dispatch *d) {
  Footprints *f = calloc(1, sizeof *f);
  if (!f) return NULL;
  f->loads = calloc(d->kernel->module->header->instructions, sizeof(Load));
  if (f->loads && create_marks(&f->marks, d->mapped_bits)) return f;
  free(f->loads);
  free(f);
  return NULL;
}

static void suspect(Workgroup *g) {
  if (!g->footprints->is_suspect) list_finding("suspect", g->dispatch->kernel, NULL, NULL, NULL);
  g->footprints->is_suspect = true;
}

static Hull hull_of(const Places *p) { return (Hull){first_bit(p) + p->low, first_bit(p) + p->high + p->size}; }
static bool meet(Hull a, Hull b) { return a.first < b.end && b.first < a.end; }

static void widen(Hull *hull, Hull by) {
  if (!hull->end || by.first < hull->first) hull->first = by.first;
  if (by.end > hull->end) hull->end = by.end;
}

// Whether any entry conflicts with one of another wave. They are of one phase, and sorted by wave.
static bool waves_overlap(Marks *marks, const Footprint *first, const Footprint *end) {
  bool overlaps = false;
  const Footprint *turn = first, *f;
  while (turn < end && !overlaps) {
    for (f = turn; f < end && f->wave == turn->wave; f++)
      overlaps |= turn != first && conflict(marks, f) != NO_BIT;
    if (f == end) break;
    while (turn < f) mark(marks, turn++);
  }
  for (f = first; f < turn; f++) unmark(marks, f);
  return overlaps;
}

static bool is_direct_load(const Footprint *f) { return (f->in->queues & ANY_QUEUE) == VECTOR_QUEUE; }

// Whether `open` may still be under way when `later` is issued.
static bool may_overtake(const Footprint *later, const Footprint *open) {
  if (later->is_late) return false;
  if (later->wave != open->wave) return open->is_late;
  return is_direct_load(open) && !is_direct_load(later) && open->ticket > later->landed;
}

static void check_lds_waits(Workgroup *g, const Footprint *first, const Footprint *end) {
  Marks *marks = &g->footprints->marks;
  for (const Footprint *open = first; open < end; open++) {
    if (!open->is_late && !is_direct_load(open)) continue;
    mark(marks, open);
    for (const Footprint *later = open + 1; later < end; later++) {
      if (!may_overtake(later, open) || !meet(hull_of(&open->places), hull_of(&later->places))) continue;
      U64 bit = conflict(marks, later);
      if (bit == NO_BIT) continue;
      list_finding("missing-wait", g->dispatch->kernel, place_of(g->waves, &g->lds, bit), open->in, later->in);
    }
    unmark(marks, open);
  }
}

static U64 mixed(U64 hash, U64 value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

static U32 lane_factors[64];

__attribute__((constructor)) static void draw_lane_factors(void) {
  for (size_t l = 0; l < 64; l++) lane_factors[l] = mixed(mixed(l + 1, 0), 0) | 1;
}

static U64 hash_of(const Wave *w, const Log *log) {
  U64 hash = log->count;
  bool has_direct_loads = false;  // only then does it matter which loads had landed
  for (const Footprint *f = log->entries; f < log->entries + log->count; f++) {
    U64 sum = 0;
    has_direct_loads |= is_direct_load(f);
    EACH_LANE(l) sum += (U64)f->places.offset[l] * lane_factors[l];
    U64 who = mixed((uintptr_t)f->in, has_direct_loads ? f->ticket - f->landed : 0) + 2 * f->wave + f->is_late;
    hash = mixed(hash, mixed(mixed(sum, f->places.lanes), who) + first_bit(&f->places));
  }
  return hash;
}

static void check_lds(Workgroup *g) {
  Footprints *f = g->footprints;
  U64 hash = hash_of(g->waves, &f->lds);
  if (f->clean[hash % CLEAN_PHASES] == hash) return;
  f->clean[hash % CLEAN_PHASES] = hash;
  const Footprint *first = f->lds.entries, *end = first + f->lds.count;
  check_lds_waits(g, first, end);
  while (first < end && first->is_late) first++;
  if (!f->is_suspect && waves_overlap(&f->marks, first, end)) suspect(g);
}

static void check_hull(Workgroup *g, Hull hull) {
  pthread_mutex_lock(&g->dispatch->lock);
  bool is_written = hull.end && any_written(&g->dispatch->marks, hull.first, hull.end);
  pthread_mutex_unlock(&g->dispatch->lock);
  if (is_written) suspect(g);
}

static Load *load_at(Workgroup *g, const Instruction *in) {
  return &g->footprints->loads[in - g->dispatch->kernel->module->instructions];
}

// Takes out of the log the loads that are far from this workgroup's stores.
static void set_loads_aside(Workgroup *g) {
  Footprints *f = g->footprints;
  Footprint *kept = f->global.entries;
  for (const Footprint *one = kept; one < f->global.entries + f->global.count; one++) {
    Hull hull = hull_of(&one->places);
    bool is_near = one->is_store;
    for (size_t i = 0; f->stored[i].end && !is_near; i++) is_near = meet(hull, f->stored[i]);
    Load *load = load_at(g, one->in);
    load->is_near_stores |= is_near;
    if (!is_near) widen(&load->hull, hull);
    else if (kept++ != one) kept[-1] = *one;
  }
  f->global.count = kept - f->global.entries;
}

static void note_store(Footprints *f, const Places *p) {
  size_t i = 0;
  while (i < MAX_STORED_REGIONS - 1 && f->stored[i].end && f->stored_in[i] != p->region) i++;
  f->stored_in[i] = p->region;
  widen(&f->stored[i], hull_of(p));
}

static bool grow(Log *log) {
  size_t room = log->room ? 2 * log->room : 64;
  Footprint *grown = room <= MAX_LOGGED ? aligned_alloc(_Alignof(Footprint), room * sizeof *grown) : NULL;
  if (!grown) return false;
  if (log->count) memcpy(grown, log->entries, log->count * sizeof *grown);
  free(log->entries);
  log->entries = grown, log->room = room;
  return true;
}

// Makes room in a full log. If that means forgetting accesses, the kernel becomes a suspect.
static bool make_room(Workgroup *g, Log *log) {
  Footprints *f = g->footprints;
  if (grow(log)) return true;
  if (log == &f->lds) check_lds(g);
  else set_loads_aside(g), f->knows_loads = true;
  if (log->count < log->room / 2) return true;
  if (log == &f->global || g->dispatch->wave_count > 1) suspect(g);
  log->count = 0;
  return log->room;
}

__attribute__((noinline)) static void log_access(Wave *w, const Instruction *in, const Places *p, bool is_store) {
  Workgroup *g = w->group;
  Footprints *f = g->footprints;
  Log *log = p->region == w->lds ? &f->lds : &f->global;
  if (log == &f->global) {
    if (f->is_suspect || g->dispatch->groups * g->dispatch->wave_count == 1) return;
    if (is_store) note_store(f, p);
  }
  if (log->count == log->room && !make_room(g, log)) return;
  Footprint *one = &log->entries[log->count++];
  one->places = *p;
  one->in = in, one->phase = f->phase, one->wave = w->number;
  one->ticket = w->waits.ticket, one->landed = w->waits.done[VECTOR_QUEUE];
  one->is_store = is_store, one->is_late = false;
}

void note_access(Wave *w, const Instruction *in, const Places *p, bool is_store) {
  Load *load = load_at(w->group, in);
  bool is_apart = !is_store && p->region != w->lds && w->group->footprints->knows_loads && !load->is_near_stores;
  if (is_apart) widen(&load->hull, hull_of(p));
  else log_access(w, in, p, is_store);
}

static bool is_open_at_barrier(const Workgroup *g, const Footprint *f, U32 queues) {
  const Wave *w = &g->waves[f->wave];
  return queues && w->state != ENDED && f->ticket > w->waits.done_at_barrier[queues];
}

// Logs this phase's unfinished loads from memory again, for the next.
static void carry_loads(Workgroup *g) {
  Footprints *f = g->footprints;
  Log *log = &f->global;
  size_t end = log->count, i = end;
  while (i && log->entries[i - 1].phase == f->phase) i--;
  for (; i < end; i++) {
    const Footprint *one = &log->entries[i];
    if (one->is_store || !is_open_at_barrier(g, one, one->in->queues & VECTOR_QUEUE)) continue;
    if (log->count == log->room && !grow(log)) {
      suspect(g);
      return;
    }
    log->entries[log->count] = log->entries[i];
    log->entries[log->count++].phase++;
  }
}

void check_phase(Workgroup *g) {
  Log *log = &g->footprints->lds;
  if (log->count) check_lds(g);
  size_t kept = 0;
  for (const Footprint *f = log->entries; f < log->entries + log->count; f++) {
    if (!is_open_at_barrier(g, f, is_direct_load(f) ? VECTOR_QUEUE : LDS_QUEUE)) continue;
    log->entries[kept] = *f;
    log->entries[kept++].is_late = true;
  }
  log->count = kept;
  if (!g->footprints->knows_loads && g->footprints->global.count > MAX_LOGGED / 4)
    set_loads_aside(g), g->footprints->knows_loads = true;
  carry_loads(g);
  g->footprints->phase++;
}

void check_workgroup(Workgroup *g) {
  Footprints *f = g->footprints;
  Dispatch *d = g->dispatch;
  set_loads_aside(g);
  const Footprint *first = f->global.entries, *end = first + f->global.count, *one, *next;
  bool overlaps = false;
  for (one = first; one < end; one = next) {
    for (next = one; next < end && next->phase == one->phase;) next++;
    overlaps |= waves_overlap(&f->marks, one, next);
  }
  pthread_mutex_lock(&d->lock);
  for (one = first; one < end; one++) overlaps |= conflict(&d->marks, one) != NO_BIT;
  for (one = first; one < end; one++) mark(&d->marks, one);
  pthread_mutex_unlock(&d->lock);
  if (overlaps) suspect(g);
  f->global.count = f->lds.count = 0;
  f->knows_loads = true;
  memset(f->stored, 0, sizeof f->stored);
}

void retire_footprints(Workgroup *g) {
  Footprints *f = g->footprints;
  for (U32 i = 0; i < g->dispatch->kernel->module->header->instructions && !f->is_suspect; i++)
    if (f->loads[i].hull.end) check_hull(g, f->loads[i].hull);
  destroy_marks(&f->marks, g->dispatch->mapped_bits);
  free(f->loads);
  free(f->lds.entries);
  free(f->global.entries);
  free(f);
}
