// Launches a kernel: checks the request, and sets up its arguments.
#include "../checks/checks.h"

enum { MAX_THREADS = 1024, PACKET_BYTES = 64 };

U64 value_of(const Dispatch *d, const Wave *w, Setting setting) {
  switch (setting.value) {
    case GROUP_COUNT: return d->grid[setting.which];
    case GROUP_SIZE: return d->block[setting.which];
    case GROUP_ID: return w->group->id[setting.which];
    case GROUP_Y_AND_Z: return w->group->id[1] | w->group->id[2] << 16;
    case WAVE_NUMBER: return w->number << setting.which;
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
    U64 value = value_of(d, NULL, settings[i]);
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

static bool is_allowed(Dispatch *d) {
  const Kernel *k = d->kernel;
  double threads = (double)d->block[0] * d->block[1] * d->block[2];
  if (k->module->text[k->refusal])
    stop_dispatch(d, "unsupported", k->module->text + k->refusal);
  else if (threads < 1 || threads > MAX_THREADS || threads > k->max_threads)
    stop_dispatch(d, "fault", "a workgroup size that the kernel does not allow");
  else if ((U64)k->lds_bytes + d->dynamic_lds_bytes >
           emulator_max_lds_bytes(emulator_chip(k->module)))
    stop_dispatch(d, "fault", "more LDS than the chip has");
  else return true;
  return false;
}

const char *emulator_launch(const Kernel *k, const uint32_t grid[3], const uint32_t block[3],
                            uint32_t dynamic_lds_bytes, void *const *arguments) {
  static char report[REPORT_BYTES];
  Dispatch d = {.kernel = k, .grid = grid, .block = block, .dynamic_lds_bytes = dynamic_lds_bytes,
                .lock = PTHREAD_MUTEX_INITIALIZER, .failed_group = UINT64_MAX, .report = report};
  forget_findings();
  if (!is_allowed(&d)) return report;

  d.groups = (U64)grid[0] * grid[1] * grid[2];
  d.threads = block[0] * block[1] * block[2];
  d.wave_count = (d.threads + k->lanes - 1) / k->lanes;
  d.arguments = emulator_allocate(k->argument_bytes);
  d.packet = emulator_allocate(PACKET_BYTES);
  d.mapped_bits = number_regions(MAX_LDS_BYTES);
  d.is_checked = options.is_checked && !options.tried;
  bool is_ready = d.arguments && d.packet;
  if (d.is_checked) is_ready &= create_marks(&d.marks, d.mapped_bits);
  if (is_tried(k)) is_ready &= (d.trial = create_trial(&d)) != NULL;

  bool has_ended = false;
  stop_dispatch(&d, "unsupported", "more memory than this machine has");
  if (is_ready) {
    fill_arguments(&d, arguments);
    fill_packet(&d);
    has_ended = run_grid(&d);
  }
  destroy_trial(d.trial);
  destroy_marks(&d.marks, d.mapped_bits);
  emulator_free(d.packet);
  emulator_free(d.arguments);
  return has_ended ? NULL : report;
}
