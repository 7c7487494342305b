// A trial finds out whether the order of a suspect's overlapping accesses matters.
//
// It runs the waves one at a time, and follows who wrote each byte. A read whose value depends on
// the order gets a poisoned one, and so does a write that competes with one of another value. If
// that changes no output, forwards or in reverse, the overlap is harmless.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "checks.h"

// A turn is one wave's run through one phase. They are numbered from 1, in the order they ran.
typedef struct {
  U32 writer, changer;  // the last turn that wrote the byte, and the last that changed its value
  U32 rival;            // the last writer that was unordered with a later one
  U32 writer_instruction, rival_instruction;
  uint8_t rival_value;
  bool has_varied;  // a write since the rival's had another value
} History;

typedef enum { UNLISTED, SPARED, POISONED } Treatment;

typedef struct {
  Places places;
  const Instruction *in;  // NULL once it has finished
  U64 ticket;
  U32 turn;
} OpenLoad;

struct Trial {
  U64 bits;
  Marks marks;
  History *histories;    // for each byte. Only the pages in use take memory.
  uint8_t *treatments;   // for each instruction, of its reads and of its writes
  OpenLoad (*open)[QUEUE_LENGTH];  // for each wave
  U32 wave_count;
  U32 turn, first_of_phase, first_of_group;
};

static bool has_line(const char *lines, const char *line) {
  size_t length = strlen(line);
  for (const char *at = lines; at && (at = strstr(at, line)); at++)
    if ((at == lines || at[-1] == '\n') && (!at[length] || at[length] == '\n')) return true;
  return false;
}

bool is_tried(const Kernel *k) { return has_line(options.tried, name_of(k)); }

Trial *create_trial(const Dispatch *d) {
  Trial *t = calloc(1, sizeof *t);
  if (!t) return NULL;
  t->bits = d->mapped_bits;
  t->treatments = calloc(d->kernel->module->header->instructions, 2);
  t->histories = reserve(t->bits * sizeof(History));
  t->wave_count = d->wave_count;
  t->open = reserve(t->wave_count * sizeof *t->open);
  if (t->treatments && t->histories && t->open && create_marks(&t->marks, t->bits)) return t;
  destroy_trial(t);
  return NULL;
}

void destroy_trial(Trial *t) {
  if (!t) return;
  destroy_marks(&t->marks, t->bits);
  if (t->histories) munmap(t->histories, t->bits * sizeof(History));
  if (t->open) munmap(t->open, t->wave_count * sizeof *t->open);
  free(t->treatments);
  free(t);
}

void start_turn(Trial *t, bool starts_phase, bool starts_group) {
  t->turn++;
  if (starts_phase) t->first_of_phase = t->turn;
  if (starts_group) t->first_of_group = t->turn;
}

// Whether that earlier turn could as well have come after this one. Each workgroup has its own LDS.
static bool is_unordered(const Trial *t, U32 turn, bool is_lds) {
  return turn && turn != t->turn &&
         (turn >= t->first_of_phase || (turn < t->first_of_group && !is_lds));
}

// Lists the pair of instructions when it is first met, and says whether `in` is to be poisoned.
static bool meets(Wave *w, const Instruction *in, bool is_store, U32 other, const Region *region,
                  U64 bit) {
  const Instruction *instructions = w->kernel->module->instructions;
  uint8_t *treatment = &w->group->dispatch->trial->treatments[2 * (in - instructions) + is_store];
  if (*treatment == UNLISTED) {
    const char *place = place_of(w, region, bit - region->first_bit);
    list_finding(is_store ? "racing-write" : "racing-read", w->kernel, place, instructions + other,
                 in);
    char line[REPORT_BYTES];
    snprintf(line, sizeof line, "%.600s@%#x", name_of(w->kernel), in->address);
    bool is_chosen = has_line(options.poisoned, line) || has_line(options.poisoned, "all");
    *treatment = is_chosen ? POISONED : SPARED;
  }
  return *treatment == POISONED;
}

// Large as a number of any type, but finite: a product with zero discards it, as it would the
// truth.
static uint8_t poisoned(uint8_t truth, U64 address) {
  uint8_t byte = address % 2 ? 0x7b : 0x77;
  return byte ^ (byte == truth);
}

void tried_read(Wave *w, const Instruction *in, const Places *p, size_t lane, uint8_t *to) {
  const Trial *t = w->group->dispatch->trial;
  U64 first = first_bit(p) + p->offset[lane];
  if (!any_written(&t->marks, first, first + p->size)) return;
  bool is_lds = p->region == w->lds;
  for (U32 i = 0; i < p->size; i++) {
    const History *h = &t->histories[first + i];
    bool is_fresh = is_unordered(t, h->writer, is_lds) && is_unordered(t, h->changer, is_lds);
    if (!is_fresh && !(h->has_varied && is_unordered(t, h->rival, is_lds))) continue;
    if (meets(w, in, false, is_fresh ? h->writer_instruction : h->rival_instruction, p->region,
              first + i))
      to[i] = poisoned(to[i], p->base + p->offset[lane] + i);
  }
}

void tried_load(Wave *w, const Instruction *in, const Places *p) {
  Trial *t = w->group->dispatch->trial;
  if (p->region != w->lds && in->queues & VECTOR_QUEUE && in->operand[DATA].count)
    t->open[w->number][w->waits.ticket % QUEUE_LENGTH] =
        (OpenLoad){*p, in, w->waits.ticket, t->turn};
}

// Poisons the lanes whose bytes another wave has changed since the load was issued.
static void land(Wave *w, const Trial *t, const OpenLoad *load) {
  const Places *p = &load->places;
  Operand to = load->in->operand[DATA];
  EACH_LANE_OF(p->lanes, l) {
    U64 first = first_bit(p) + p->offset[l];
    if (!any_written(&t->marks, first, first + p->size)) continue;
    for (U32 i = 0; i < p->size; i++) {
      const History *h = &t->histories[first + i];
      if (h->changer <= load->turn || (h->changer - load->turn) % t->wave_count == 0) continue;
      uint8_t *byte = (uint8_t *)&w->v[to.index + i / 4][l] + i % 4 + 2 * (to.select == WORD_1);
      if (meets(w, load->in, false, h->writer_instruction, p->region, first + i))
        *byte = poisoned(*byte, i);
    }
  }
}

void tried_wait(Wave *w) {
  Trial *t = w->group->dispatch->trial;
  for (OpenLoad *load = t->open[w->number]; load < t->open[w->number] + QUEUE_LENGTH; load++) {
    if (!load->in || load->ticket > w->waits.done[VECTOR_QUEUE]) continue;
    if (load->turn != t->turn && load->turn >= t->first_of_group) land(w, t, load);
    load->in = NULL;
  }
}

void tried_write(Wave *w, const Instruction *in, const Places *p, size_t lane,
                 const uint8_t *from) {
  Trial *t = w->group->dispatch->trial;
  U64 first = first_bit(p) + p->offset[lane];
  uint8_t *memory = (uint8_t *)(uintptr_t)(p->base + p->offset[lane]);
  bool is_lds = p->region == w->lds;
  for (U32 i = 0; i < p->size; i++) {
    History *h = &t->histories[first + i];
    t->marks.written[(first + i) / 64] |= 1ull << (first + i) % 64;
    h->has_varied &= is_unordered(t, h->rival, is_lds);
    if (is_unordered(t, h->writer, is_lds))
      h->rival = h->writer, h->rival_instruction = h->writer_instruction,
      h->rival_value = memory[i];
    bool competes = is_unordered(t, h->rival, is_lds) && from[i] != h->rival_value;
    h->has_varied |= competes;
    if (from[i] != memory[i]) h->changer = t->turn;
    h->writer = t->turn, h->writer_instruction = in - w->kernel->module->instructions;
    bool is_poisoned = competes && meets(w, in, true, h->rival_instruction, p->region, first + i);
    memory[i] = is_poisoned ? poisoned(from[i], (uintptr_t)memory + i) : from[i];
  }
}
