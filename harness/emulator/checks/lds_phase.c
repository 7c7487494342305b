// Checks the accesses to LDS of one phase, for overlaps and for use before a wait.
#include "footprints.h"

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
      if (!may_overtake(later, open) || !meet(hull_of(&open->places), hull_of(&later->places)))
        continue;
      U64 bit = conflict(marks, later);
      if (bit == NO_BIT) continue;
      list_finding("missing-wait", g->dispatch->kernel, place_of(g->waves, &g->lds, bit), open->in,
                   later->in);
    }
    unmark(marks, open);
  }
}

static U64 hash_of(const Wave *w, const Log *log) {
  U64 hash = log->count;
  bool has_direct_loads = false;  // only then does it matter which loads had landed
  for (const Footprint *f = log->entries; f < log->entries + log->count; f++) {
    has_direct_loads |= is_direct_load(f);
    U64 sum = digest_of(w, f->places.offset);
    U64 who = mixed((uintptr_t)f->in, has_direct_loads ? f->ticket - f->landed : 0) + 2 * f->wave +
              f->is_late;
    hash = mixed(hash, mixed(mixed(sum, f->places.lanes), who) + first_bit(&f->places));
  }
  return hash;
}

void check_lds(Workgroup *g) {
  Footprints *f = g->footprints;
  U64 hash = hash_of(g->waves, &f->lds);
  if (f->clean[hash % CLEAN_PHASES] == hash) return;
  f->clean[hash % CLEAN_PHASES] = hash;
  const Footprint *first = f->lds.entries, *end = first + f->lds.count;
  check_lds_waits(g, first, end);
  while (first < end && first->is_late) first++;
  if (!f->is_suspect && waves_overlap(&f->marks, first, end)) suspect(g);
}
