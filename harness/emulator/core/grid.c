// Runs the workgroups of a dispatch on several threads, within the limit on instructions.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dispatch.h"

// A dispatch is given up if this many workgroups all point to more than the limit.
enum { SAMPLED_GROUPS = 8 };
// Fewer instructions than this do not pay for a thread, or for a turn at the lock.
enum { THREAD_SHARE = 200000, BATCH_SHARE = 50000 };
// The extra threads take the cores that other cells leave free.
enum { NICENESS = 10 };

Options options = {.limit = UINT64_MAX, .threads = 1, .is_checked = true};
static U64 counted, batch;

void emulator_configure(const Options *given) { options = *given, counted = 0; }
uint64_t emulator_counted(void) { return counted; }

static bool has_failed(const Dispatch *d) { return d->failed_group != UINT64_MAX; }
static U64 allowed(void) { return counted < options.limit ? options.limit - counted : 0; }

// Runs the next workgroups. False if there are no more, or the dispatch has failed.
static bool run_next(Workgroup *g, U64 count) {
  Dispatch *d = g->dispatch;
  pthread_mutex_lock(&d->lock);
  U64 first = has_failed(d) ? d->groups : d->next_group, limit = allowed();
  U64 end = d->next_group = count < d->groups - first ? first + count : d->groups;
  pthread_mutex_unlock(&d->lock);
  if (first == end || setjmp(g->stopped)) return false;
  U64 used = 0;
  for (U64 n = first; n < end; n++) used += run_workgroup(g, n, limit - used);
  pthread_mutex_lock(&d->lock);
  counted += used;
  pthread_mutex_unlock(&d->lock);
  return true;
}

static void *help(void *workgroup) {
  UNUSED int niceness = nice(NICENESS);  // on Linux, of this thread alone
  while (run_next(workgroup, batch)) continue;
  return NULL;
}

// Runs the first workgroups, and extrapolates the instructions of the others.
static double sample(Workgroup *g) {
  Dispatch *d = g->dispatch;
  double rest = 0;
  for (U64 before = counted; d->next_group < SAMPLED_GROUPS && run_next(g, 1);) {
    rest = (double)(counted - before) / d->next_group * (d->groups - d->next_group);
    if (rest <= allowed()) break;
  }
  return rest;
}

static void run_others(Workgroup *g, double instructions) {
  Dispatch *d = g->dispatch;
  double groups = d->groups - d->next_group, wanted = instructions / THREAD_SHARE;
  U32 helpers = d->trial || d->kernel->is_serial || !options.threads ? 0 : options.threads - 1;
  helpers = wanted < helpers ? wanted : helpers;
  batch = 1 + BATCH_SHARE * groups / (instructions + 1);
  pthread_t threads[helpers + 1];
  Workgroup others[helpers + 1];
  U32 started = 0;
  for (; started < helpers && started + 1 < groups; started++) {
    Workgroup *other = &others[started];
    if (create_workgroup(other, d) && !pthread_create(&threads[started], NULL, help, other))
      continue;
    destroy_workgroup(other);
    break;
  }
  while (run_next(g, batch)) continue;
  for (U32 i = 0; i < started; i++) pthread_join(threads[i], NULL);
  // Only now, since it compares each one's loads with the stores of all.
  for (U32 i = 0; i < started; i++) destroy_workgroup(&others[i]);
}

static bool passes_limit(Dispatch *d, double instructions) {
  if (instructions <= options.limit) return false;
  char what[64];
  snprintf(what, sizeof what, "about %.3g billion instructions", instructions / 1e9);
  stop_dispatch(d, "limit", what);
  return true;
}

bool run_grid(Dispatch *d) {
  Workgroup g;
  bool has_ended = false;
  if (create_workgroup(&g, d)) {
    double rest = sample(&g);
    if (!has_failed(d) && !(options.is_weighted && passes_limit(d, counted + rest))) {
      run_others(&g, rest);
      // Threads that count side by side may each stay within the limit.
      has_ended = !has_failed(d) && !passes_limit(d, counted);
    }
  }
  destroy_workgroup(&g);
  return has_ended;
}
