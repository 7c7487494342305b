// Logs where each access goes, and looks for unordered ones that overlap where one of them writes.
//
// An overlap only makes the kernel a suspect, for a trial to decide. So where exactness would be
// dear, this file may suspect too much, but never too little.
#include <stdlib.h>

#include "footprints.h"

Footprints *create_footprints(const Dispatch *d) {
  Footprints *f = calloc(1, sizeof *f);
  if (!f) return NULL;
  f->loads = calloc(d->kernel->module->header->instructions, sizeof(Load));
  if (f->loads && create_marks(&f->marks, d->mapped_bits)) return f;
  free(f->loads);
  free(f);
  return NULL;
}

static U32 lane_factors[64];

__attribute__((constructor)) static void draw_lane_factors(void) {
  for (size_t l = 0; l < 64; l++) lane_factors[l] = mixed(mixed(l + 1, 0), 0) | 1;
}

U64 digest_of(const Wave *w, const U32 lanes[64]) {
  U64 sum = 0;
  EACH_LANE(l) sum += (U64)lanes[l] * lane_factors[l];
  return sum;
}

void suspect(Workgroup *g) {
  if (!g->footprints->is_suspect) list_finding("suspect", g->dispatch->kernel, NULL, NULL, NULL);
  g->footprints->is_suspect = true;
}

static void widen(Hull *hull, Hull by) {
  if (!hull->end || by.first < hull->first) hull->first = by.first;
  if (by.end > hull->end) hull->end = by.end;
}

bool waves_overlap(Marks *marks, const Footprint *first, const Footprint *end) {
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
  Footprint *grown =
      room <= MAX_LOGGED ? aligned_alloc(_Alignof(Footprint), room * sizeof *grown) : NULL;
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

__attribute__((noinline)) static void log_access(Wave *w, const Instruction *in, const Places *p,
                                                 const U32 stored[][64]) {
  Workgroup *g = w->group;
  Footprints *f = g->footprints;
  Log *log = p->region == w->lds ? &f->lds : &f->global;
  if (log == &f->global) {
    if (f->is_suspect || g->dispatch->groups * g->dispatch->wave_count == 1) return;
    if (stored) note_store(f, p);
  }
  if (log->count == log->room && !make_room(g, log)) return;
  Footprint *one = &log->entries[log->count++];
  one->places = *p;
  one->in = in, one->phase = f->phase, one->wave = w->number;
  one->ticket = w->waits.ticket, one->landed = w->waits.done[VECTOR_QUEUE];
  one->is_store = stored, one->is_late = false;
  if (!stored || log == &f->lds) return;
  one->digest = mixed(mixed(p->base, p->size), mixed(p->lanes, digest_of(w, p->offset)));
  for (U32 i = 0; 4 * i < p->size; i++) one->digest = mixed(one->digest, digest_of(w, stored[i]));
}

void note_access(Wave *w, const Instruction *in, const Places *p, const U32 stored[][64]) {
  Load *load = load_at(w->group, in);
  bool is_apart = !stored && p->region != w->lds && w->group->footprints->knows_loads &&
                  !load->is_near_stores;
  if (is_apart) widen(&load->hull, hull_of(p));
  else log_access(w, in, p, stored);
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

static bool are_twins(const Footprint *one, const Footprint *other, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!one[i].is_store || !other[i].is_store || one[i].digest != other[i].digest) return false;
  return one->phase == other->phase;
}

// Drops the turn of a wave that only repeats the stores of the wave before it. IREE pads like that,
// and trials would triple the time of most convolutions.
static void drop_twins(Log *log) {
  Footprint *kept = log->entries, *end = kept + log->count, *turn, *next;
  size_t last_count = 0;
  for (turn = kept; turn < end; turn = next) {
    for (next = turn; next < end && next->wave == turn->wave && next->phase == turn->phase;) next++;
    size_t count = next - turn;
    if (count == last_count && are_twins(kept - count, turn, count)) continue;
    if (kept != turn) memmove(kept, turn, count * sizeof *kept);
    kept += last_count = count;
  }
  log->count = kept - log->entries;
}

void check_workgroup(Workgroup *g) {
  Footprints *f = g->footprints;
  Dispatch *d = g->dispatch;
  set_loads_aside(g);
  drop_twins(&f->global);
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
