// Finds a register that is used before the wait that guards its load.
//
// Accesses finish in order within the vector and the LDS queue, and in any order in the scalar one.
#include <stdio.h>
#include <stdlib.h>

#include "checks.h"

enum { REGISTERS = FIRST_CONSTANT + VECTOR_REGISTERS, OPERANDS = 8 };

static U32 first_register(Operand x) { return x.index + (x.flags & VECTOR ? FIRST_CONSTANT : 0); }
static U32 register_count(Operand x) { return x.flags & VECTOR || x.index < DISCARDED ? x.count : 0; }
static int loaded_place(const Instruction *in) {
  return in->queues & LOADS_DATA ? DATA : in->queues & LOADS_RETURNED ? RETURNED : -1;
}

// Which halves of its registers an operand touches: 1 is the lower, and 2 the upper.
static U32 halves_of(Operand x, bool is_loaded) {
  static const uint8_t HALVES[] = {3, 1, 2, 1, 1, 2, 2};
  if (is_loaded && !(x.flags & PRESERVE)) return 3;
  return x.select == DWORD && x.type >= TYPE_U16 && x.type <= TYPE_F16 ? 1 : HALVES[x.select];
}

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
  list_finding("missing-wait", w->kernel, name, w->kernel->module->instructions + load->instruction, in);
}

static void check_operand(const Wave *w, const Instruction *in, int place) {
  Operand x = in->operand[place];
  bool is_loaded = place == loaded_place(in);
  for (U32 r = first_register(x), end = r + x.count; r < end; r++) {
    for (U32 half = 0; half < 2; half++) {
      const Awaited *load = &w->waits.halves[r][half];
      if (load->ticket <= w->waits.done[load->queues]) continue;
      bool lands_later = is_loaded && load->queues == (in->queues & ANY_QUEUE) && load->queues != SCALAR_QUEUE;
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
  EACH_LANE_OF(queues, q) waits->tickets[q][waits->issued[q]++ % QUEUE_LENGTH] = load.ticket;
  if (loaded_place(in) < 0) return;
  Operand to = in->operand[loaded_place(in)];
  U32 halves = halves_of(to, true);
  for (U32 r = first_register(to), end = r + register_count(to); r < end; r++) {
    if (halves & 1) waits->halves[r][0] = load;
    if (halves & 2) waits->halves[r][1] = load;
  }
}

// Only the first use of a register after a load needs the check, which the rest of this file finds.

// For each register, the halves that have been loaded and not used since. 4 stands for both at once.
typedef struct {
  uint8_t halves[REGISTERS];
} Unused;

static void follow(Instruction *in, Unused *unused) {
  for (int place = 0; place < OPERANDS; place++) {
    Operand x = in->operand[place];
    bool is_loaded = place == loaded_place(in);
    U32 halves = halves_of(x, is_loaded) | 4;
    for (U32 r = first_register(x), end = r + register_count(x); r < end; r++) {
      if (unused->halves[r] & halves) in->checked |= 1 << place;
      if (!is_loaded) unused->halves[r] &= ~halves;
    }
  }
  if (loaded_place(in) < 0) return;
  Operand to = in->operand[loaded_place(in)];
  U32 halves = halves_of(to, true);
  for (U32 r = first_register(to), end = r + register_count(to); r < end; r++)
    unused->halves[r] |= halves == 3 ? 4 : halves;
}

static bool merge(Unused *into, const Unused *from) {
  uint8_t added = 0;
  for (size_t r = 0; r < REGISTERS; r++)
    added |= from->halves[r] & ~into->halves[r], into->halves[r] |= from->halves[r];
  return added;
}

// One pass in the order of the code. True if a backward branch calls for another.
static bool sweep(Module *m, Unused **at_target, bool *is_known) {
  Unused unused = {{0}};
  bool has_grown = false;
  for (U32 i = 0; i < m->header->instructions; i++) {
    Instruction *in = &m->instructions[i];
    if (at_target[i]) merge(&unused, at_target[i]);
    follow(in, &unused);
    *is_known &= !(in->options & JUMPS);
    if (!(in->options & BRANCHES)) continue;
    Unused **target = &at_target[i + in->immediate[0]];
    if (*target || (*target = calloc(1, sizeof **target)))
      has_grown |= merge(*target, &unused) && in->immediate[0] <= 0;
    else *is_known = false;
  }
  return has_grown;
}

void mark_uses_of_loads(Module *m) {
  U32 count = m->header->instructions;
  Unused **at_target = calloc(count, sizeof *at_target);
  bool is_known = at_target;  // where every branch goes
  while (is_known && sweep(m, at_target, &is_known)) continue;
  for (U32 i = 0; i < count; i++) {
    for (int place = 0; !is_known && place < OPERANDS; place++)
      if (register_count(m->instructions[i].operand[place])) m->instructions[i].checked |= 1 << place;
    if (at_target) free(at_target[i]);
  }
  free(at_target);
}
