// Finds a register that is used before the wait that guards its load.
//
// Accesses finish in order within the vector and the LDS queue, and in any order in the scalar one.
#include <stdio.h>

#include "checks.h"

void finish_accesses(Waits *waits, U32 queue, U32 still_open) {
  U32 q = __builtin_ctz(queue);
  if (still_open >= QUEUE_LENGTH || waits->issued[q] <= still_open) return;
  U64 ticket = waits->tickets[q][(waits->issued[q] - 1 - still_open) % QUEUE_LENGTH];
  if (ticket > waits->done[queue]) waits->done[queue] = ticket;
  // A flat access is in both queues.
  U64 vector = waits->done[VECTOR_QUEUE], lds = waits->done[LDS_QUEUE];
  waits->done[VECTOR_QUEUE | LDS_QUEUE] = vector < lds ? vector : lds;
}

static void report(const Wave *w, const Instruction *in, const Awaited *load, U32 r) {
  U32 vector = r - FIRST_CONSTANT;
  char name[16];
  if (r < FIRST_CONSTANT) snprintf(name, sizeof name, "s%u", r);
  else snprintf(name, sizeof name, "%c%u", vector < FIRST_ACCUMULATOR ? 'v' : 'a', vector % 256);
  list_finding("missing-wait", w->kernel, name, w->kernel->module->instructions + load->instruction,
               in);
}

static void check_operand(const Wave *w, const Instruction *in, int place) {
  Operand x = in->operand[place];
  bool is_loaded = place == loaded_place(in);
  for (U32 r = first_register(x), end = r + x.count; r < end; r++) {
    for (U32 half = 0; half < 2; half++) {
      const Awaited *load = &w->waits.halves[r][half];
      if (load->ticket <= w->waits.done[load->queues]) continue;
      bool lands_later = is_loaded && lands_after(in, load->queues);
      if (!lands_later && halves_of(x, is_loaded) >> half & 1) report(w, in, load, r);
    }
  }
}

void track_waits(Wave *w, const Instruction *in) {
  EACH_LANE_OF(in->checked, place) check_operand(w, in, place);
  U32 queues = in->queues & ANY_QUEUE;
  if (!queues) return;
  Waits *waits = &w->waits;
  Awaited load = {++waits->ticket, in - w->kernel->module->instructions, queues};
  EACH_LANE_OF(queues, q) {
    waits->tickets[q][waits->issued[q]++ % QUEUE_LENGTH] = load.ticket;
    finish_accesses(waits, 1 << q, capacity_of(w->kernel, 1 << q));
  }
  if (loaded_place(in) < 0) return;
  Operand to = in->operand[loaded_place(in)];
  U32 halves = halves_of(to, true);
  for (U32 r = first_register(to), end = r + register_count(to); r < end; r++) {
    if (halves & 1) waits->halves[r][0] = load;
    if (halves & 2) waits->halves[r][1] = load;
  }
}
