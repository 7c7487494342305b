// Runs a kernel: one workgroup at a time, and each of its waves in turn up to the next barrier.
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "wave.h"

enum { MAX_THREADS = 1024, MAX_LDS_BYTES = 65536, PACKET_BYTES = 64 };

typedef struct {
  const Kernel *kernel;
  const U32 *grid, *block;
  U32 threads, wave_count, dynamic_lds_bytes, group[3];
  Wave *waves;
  U32 *scalars;
  uint8_t *arguments, *packet, *lds, *scratch;
} Dispatch;

static jmp_buf stopped;
static char report[1024];
static U64 instructions_left = UINT64_MAX;

void emulator_limit(uint64_t instructions) { instructions_left = instructions; }

static const char *name_of(const Kernel *k) { return k->module->text + k->name; }

static const char *reported(const char *kind, const Kernel *k, const char *what) {
  snprintf(report, sizeof report, "%s\n%s, in %s", kind, what, name_of(k));
  return report;
}

static _Noreturn void stop(const char *kind, const Wave *w, const Instruction *in,
                           const char *what) {
  snprintf(report, sizeof report, "%s at %#x: %s\n%s, in %s", kind, in->address,
           w->kernel->module->text + in->text, what, name_of(w->kernel));
  longjmp(stopped, 1);
}

void unsupported(const Wave *w, const Instruction *in, const char *what) {
  stop("unsupported", w, in, what);
}

void fault(const Wave *w, const Instruction *in, const char *format, ...) {
  char what[256];
  va_list values;
  va_start(values, format);
  vsnprintf(what, sizeof what, format, values);
  va_end(values);
  stop("fault", w, in, what);
}

static U64 value_of(const Dispatch *d, Setting setting) {
  switch (setting.value) {
    case GROUP_COUNT: return d->grid[setting.which];
    case GROUP_SIZE: return d->block[setting.which];
    case GROUP_ID: return d->group[setting.which];
    case GRID_DIMENSIONS: return 3;
    case DYNAMIC_LDS_BYTES: return d->dynamic_lds_bytes;
    case SCRATCH_BYTES: return d->kernel->scratch_bytes;
    case ABSENT_SERVICE: return (U64)ABSENT_APERTURE << 32;
    case PACKET_ADDRESS: return (uintptr_t)d->packet;
    case ARGUMENTS_ADDRESS: return (uintptr_t)d->arguments;
    case ARGUMENT_DWORD: return ((const U32 *)d->arguments)[setting.which];
    default: return 0;
  }
}

static void fill_arguments(const Dispatch *d, void *const *given) {
  const Setting *settings = d->kernel->module->settings + d->kernel->first_setting;
  for (U32 i = 0; i < d->kernel->argument_settings; i++) {
    U64 value = value_of(d, settings[i]);
    const void *from = settings[i].value == GIVEN ? given[settings[i].which] : &value;
    memcpy(d->arguments + settings[i].place, from, settings[i].size);
  }
}

// The fields of an HSA dispatch packet that compiled code reads.
static void fill_packet(const Dispatch *d) {
  uint16_t *shorts = (uint16_t *)d->packet;
  U32 *words = (U32 *)d->packet;
  shorts[1] = 3;
  shorts[5] = 0;
  for (int i = 0; i < 3; i++) shorts[2 + i] = d->block[i], words[3 + i] = d->grid[i] * d->block[i];
  words[6] = d->kernel->scratch_bytes;
  words[7] = d->kernel->lds_bytes + d->dynamic_lds_bytes;
}

static void create_waves(const Dispatch *d) {
  const Kernel *k = d->kernel;
  U32 constants = k->module->header->constants;
  for (size_t i = 0; i < d->wave_count; i++) {
    Wave *w = &d->waves[i];
    w->kernel = k;
    w->lanes = k->lanes;
    w->all_lanes = ~0ull >> (64 - k->lanes);
    w->lds = d->lds;
    w->lds_bytes = k->lds_bytes + d->dynamic_lds_bytes;
    w->scratch = d->scratch + i * k->lanes * k->scratch_bytes;
    w->s = d->scalars + i * (FIRST_CONSTANT + constants);
    memcpy(w->s + FIRST_CONSTANT, k->module->constants, constants * sizeof(U32));
  }
}

static void start_wave(const Dispatch *d, Wave *w, U32 first_thread) {
  const Kernel *k = d->kernel;
  poison(w->v, k->vgprs * sizeof w->v[0]);
  poison(w->v[FIRST_ACCUMULATOR], k->agprs * sizeof w->v[0]);
  poison(w->s, FIRST_CONSTANT * sizeof(U32));
  poison(w->scratch, (size_t)k->lanes * k->scratch_bytes);
  const Setting *settings = k->module->settings + k->first_setting + k->argument_settings;
  for (U32 i = 0; i < k->register_settings; i++) {
    U64 value = value_of(d, settings[i]);
    memcpy(w->s + settings[i].place, &value, settings[i].size);
  }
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
  w->mode = k->mode;
  w->next = k->module->instructions + k->entry;
  w->state = AT_BARRIER;
}

static void run_workgroup(const Dispatch *d) {
  poison(d->lds, d->waves->lds_bytes);
  for (U32 i = 0; i < d->wave_count; i++) start_wave(d, &d->waves[i], i * d->kernel->lanes);
  U64 left = instructions_left;
  for (U32 living = d->wave_count; living;) {
    for (Wave *w = d->waves; w < d->waves + d->wave_count; w++) {
      if (w->state == ENDED) continue;
      for (w->state = RUNNING; w->state == RUNNING;) {
        const Instruction *in = w->next++;
        if (!left--) stop("limit", w, in, "too many instructions");
        in->run(w, in);
      }
      living -= w->state == ENDED;
    }
  }
  instructions_left = left;
}

static const char *run_grid(Dispatch *d) {
  if (setjmp(stopped)) return report;
  for (d->group[2] = 0; d->group[2] < d->grid[2]; d->group[2]++)
    for (d->group[1] = 0; d->group[1] < d->grid[1]; d->group[1]++)
      for (d->group[0] = 0; d->group[0] < d->grid[0]; d->group[0]++) run_workgroup(d);
  return NULL;
}

const char *emulator_launch(const Kernel *k, const uint32_t grid[3], const uint32_t block[3],
                            uint32_t dynamic_lds_bytes, void *const *arguments) {
  const char *refusal = k->module->text + k->refusal;
  if (*refusal) return reported("unsupported", k, refusal);
  double threads = (double)block[0] * block[1] * block[2];
  if (threads < 1 || threads > MAX_THREADS || threads > k->max_threads)
    return reported("fault", k, "a workgroup size that the kernel does not allow");
  if ((U64)k->lds_bytes + dynamic_lds_bytes > MAX_LDS_BYTES)
    return reported("fault", k, "more LDS than the chip has");

  Dispatch d = {.kernel = k, .grid = grid, .block = block, .threads = (U32)threads};
  d.dynamic_lds_bytes = dynamic_lds_bytes;
  d.wave_count = (d.threads + k->lanes - 1) / k->lanes;
  d.waves = aligned_alloc(_Alignof(Wave), d.wave_count * sizeof(Wave));
  d.scalars = calloc(d.wave_count, (FIRST_CONSTANT + k->module->header->constants) * sizeof(U32));
  d.lds = malloc(MAX_LDS_BYTES);
  d.scratch = malloc((size_t)d.wave_count * k->lanes * k->scratch_bytes + 1);
  d.arguments = emulator_allocate(k->argument_bytes);
  d.packet = emulator_allocate(PACKET_BYTES);
  const char *outcome = reported("unsupported", k, "more memory than this machine has");
  if (d.waves && d.scalars && d.lds && d.scratch && d.arguments && d.packet) {
    fill_arguments(&d, arguments);
    fill_packet(&d);
    create_waves(&d);
    outcome = run_grid(&d);
  }
  emulator_free(d.packet);
  emulator_free(d.arguments);
  free(d.scratch);
  free(d.lds);
  free(d.scalars);
  free(d.waves);
  return outcome;
}
