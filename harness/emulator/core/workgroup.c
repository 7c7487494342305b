// Runs a workgroup: each of its waves in turn, up to the next barrier.
#include <stdlib.h>

#include "../checks/checks.h"

static void create_wave(Workgroup *g, size_t number) {
  const Kernel *k = g->dispatch->kernel;
  U32 constants = k->module->header->constants;
  Wave *w = &g->waves[number];
  w->kernel = k;
  w->group = g;
  w->number = number;
  w->lanes = k->lanes;
  w->all_lanes = ~0ull >> (64 - k->lanes);
  w->lds = &g->lds;
  w->scratch = g->scratch + number * k->lanes * k->scratch_bytes;
  w->s = g->scalars + number * (FIRST_CONSTANT + constants);
  memcpy(w->s + FIRST_CONSTANT, k->module->constants, constants * sizeof(U32));
  memset(&w->waits, 0, sizeof w->waits);
}

bool create_workgroup(Workgroup *g, Dispatch *d) {
  const Kernel *k = d->kernel;
  const Header *header = k->module->header;
  *g = (Workgroup){.dispatch = d};
  g->waves = aligned_alloc(_Alignof(Wave), d->wave_count * sizeof(Wave));
  g->scalars = calloc(d->wave_count, (FIRST_CONSTANT + header->constants) * sizeof(U32));
  g->scratch = malloc((size_t)d->wave_count * k->lanes * k->scratch_bytes + 1);
  g->lds =
      (Region){(uintptr_t)aligned_alloc(64, MAX_LDS_BYTES), k->lds_bytes + d->dynamic_lds_bytes, 0};
  g->last_region = calloc(header->instructions, sizeof *g->last_region);
  if (d->is_checked && !(g->footprints = create_footprints(d))) return false;
  if (!g->waves || !g->scalars || !g->scratch || !g->lds.start || !g->last_region) return false;
  for (size_t i = 0; i < d->wave_count; i++) create_wave(g, i);
  return true;
}

void destroy_workgroup(Workgroup *g) {
  if (g->footprints) retire_footprints(g);
  free(g->last_region);
  free((void *)(uintptr_t)g->lds.start);
  free(g->scratch);
  free(g->scalars);
  free(g->waves);
}

static void start_wave(const Dispatch *d, Wave *w) {
  const Kernel *k = d->kernel;
  poison(w->v, k->vgprs * sizeof w->v[0]);
  poison(w->v[FIRST_ACCUMULATOR], k->agprs * sizeof w->v[0]);
  poison(w->s, FIRST_CONSTANT * sizeof(U32));
  poison(w->scratch, (size_t)k->lanes * k->scratch_bytes);
  const Setting *settings = k->module->settings + k->first_setting + k->argument_settings;
  for (U32 i = 0; i < k->register_settings; i++) {
    U64 value = value_of(d, w, settings[i]);
    memcpy(w->s + settings[i].place, &value, settings[i].size);
  }
  U32 first_thread = w->number * k->lanes;
  U32 x = first_thread % d->block[0], y = first_thread / d->block[0] % d->block[1];
  U32 z = first_thread / d->block[0] / d->block[1];
  U64 exec = 0;
  for (U32 l = 0; l < k->lanes && first_thread + l < d->threads; l++) {
    w->v[0][l] = (x | y << 10 | z << 20) & ((1u << 10 * k->id_dimensions) - 1);
    exec |= 1ull << l;
    if (++x == d->block[0]) x = 0, y++;
    if (y == d->block[1]) y = 0, z++;
  }
  memcpy(w->s + EXEC, &exec, sizeof exec);
  w->s[SCC] = 0;
  enter_mode(w, k->mode);
  w->next = k->module->instructions + k->entry;
  w->state = AT_BARRIER;
  w->has_signalled = false;
  for (U32 queues = 0; queues <= ANY_QUEUE; queues++) w->waits.done[queues] = w->waits.ticket;
}

// Returns how much of `left` remains.
static U64 run_to_barrier(Wave *w, U64 left) {
  U32 tracked = w->group->footprints || w->group->dispatch->trial ? UINT32_MAX : 0;
  for (w->state = RUNNING; w->state == RUNNING;) {
    const Instruction *in = w->next++;
    if (__builtin_sub_overflow(left, in->weight, &left))
      stop("limit", w, in, "too many instructions");
    if ((in->queues | in->checked) & tracked) track_waits(w, in);
    in->run(w, in);
  }
  return left;
}

U64 run_workgroup(Workgroup *g, U64 number, U64 limit) {
  const Dispatch *d = g->dispatch;
  bool is_reversed = d->trial && options.is_reversed;
  U64 place = is_reversed ? d->groups - 1 - number : number, left = limit;
  g->number = number;
  for (int axis = 0; axis < 3; place /= d->grid[axis++]) g->id[axis] = place % d->grid[axis];
  poison((void *)(uintptr_t)g->lds.start, g->lds.size);
  for (U32 i = 0; i < d->wave_count; i++) start_wave(d, &g->waves[i]);
  for (U32 living = d->wave_count, phase = 0; living; phase++) {
    for (U32 i = 0; i < d->wave_count; i++) {
      Wave *w = &g->waves[is_reversed ? d->wave_count - 1 - i : i];
      if (d->trial) start_turn(d->trial, i == 0, i == 0 && phase == 0);
      if (w->state == ENDED) continue;
      left = run_to_barrier(w, left);
      living -= w->state == ENDED;
    }
    if (g->footprints) check_phase(g);
  }
  if (g->footprints) check_workgroup(g);
  return limit - left;
}
