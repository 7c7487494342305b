// Proves, when a module is loaded, that a use of a register follows its wait on every path. Only
// the other uses are then checked as they execute, since a path that lacks the wait may never be
// taken.
#include <stdlib.h>

#include "checks.h"

enum { QUEUES = 3 };

// For each half of a register, how new its open load in each queue can be: NEWEST if nothing was
// issued after it, and one less for each access that was. 0 if no load is open.
enum { NEWEST = 255, OLDEST = NEWEST - QUEUE_LENGTH };
typedef struct {
  uint8_t newness[QUEUES][2 * REGISTERS];
} Open;

#define EACH_HALF_OF(x, is_loaded, h)                                                           \
  for (U32 h = 2 * first_register(x), end_ = h + 2 * register_count(x); h < end_; h++)          \
    if (halves_of(x, is_loaded) >> h % 2 & 1)

static void finish(uint8_t *newness, uint8_t still_open) {
  if (still_open >= QUEUE_LENGTH) return;
  uint8_t newest_finished = NEWEST - still_open;
  for (size_t h = 0; h < 2 * REGISTERS; h++)
    newness[h] = newness[h] > newest_finished ? newness[h] : 0;
}

static void follow(const Kernel *k, Instruction *in, Open *open) {
  for (int place = 0; place < OPERANDS; place++) {
    bool is_loaded = place == loaded_place(in);
    EACH_HALF_OF(in->operand[place], is_loaded, h) for (U32 q = 0; q < QUEUES; q++) {
      if (open->newness[q][h] && !(is_loaded && lands_after(in, 1 << q))) in->checked |= 1 << place;
    }
  }
  for (U32 q = 0; q < QUEUES; q++) {
    uint8_t *newness = open->newness[q];
    if (in->options & WAITS) finish(newness, in->immediate[0] >> 8 * q & 255);
    if (!(in->queues >> q & 1)) continue;
    for (size_t h = 0; h < 2 * REGISTERS; h++) newness[h] -= newness[h] > OLDEST;
    if (loaded_place(in) >= 0)
      EACH_HALF_OF(in->operand[loaded_place(in)], true, h) newness[h] = NEWEST;
    finish(newness, capacity_of(k, 1 << q));
  }
}

static bool merge(Open *into, const Open *from) {
  uint8_t *ours = (uint8_t *)into, has_grown = 0;
  const uint8_t *theirs = (const uint8_t *)from;
  for (size_t i = 0; i < sizeof(Open); i++)
    has_grown |= theirs[i] > ours[i], ours[i] = theirs[i] > ours[i] ? theirs[i] : ours[i];
  return has_grown;
}

// One pass in the order of the code. True if a backward branch calls for another.
static bool sweep(Module *m, Open **at_target, bool *is_known) {
  Open open = {{{0}}};
  bool has_grown = false;
  for (U32 i = 0; i < m->header->instructions; i++) {
    Instruction *in = &m->instructions[i];
    if (at_target[i]) merge(&open, at_target[i]);
    follow(m->kernels, in, &open);
    *is_known &= !(in->options & JUMPS);
    if (in->options & BRANCHES) {
      Open **target = &at_target[i + in->immediate[0]];
      if (*target || (*target = calloc(1, sizeof **target)))
        has_grown |= merge(*target, &open) && in->immediate[0] <= 0;
      else *is_known = false;
    }
    if (in->options & LEAVES) open = (Open){{{0}}};
  }
  return has_grown;
}

bool mark_unproven_uses(Module *m) {
  U32 count = m->header->instructions;
  Instruction *first = m->instructions, *in;
  Open **at_target = calloc(count, sizeof *at_target);
  bool is_known = at_target;  // where every branch goes
  while (is_known && sweep(m, at_target, &is_known)) continue;
  for (U32 i = 0; at_target && i < count; i++) free(at_target[i]);
  free(at_target);

  bool has_unproven = false, shares_memory = false;
  Handler *barrier = handler_of("s_barrier "), *signal = handler_of("s_barrier_signal ");
  for (in = first; in < first + count; in++) {
    for (int place = 0; !is_known && place < OPERANDS; place++)
      if (register_count(in->operand[place])) in->checked |= 1 << place;
    has_unproven |= in->checked;
    shares_memory |= in->queues & LDS_QUEUE || in->run == barrier || in->run == signal;
  }
  for (in = first; in < first + count && !has_unproven; in++)
    in->queues &= shares_memory ? ANY_QUEUE : 0;
  return has_unproven || shares_memory;
}
