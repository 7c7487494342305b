// Modules and launches.
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hip.h"

static uint64_t number_in(const char *variable, uint64_t otherwise) {
  const char *text = getenv(variable);
  return text ? strtoull(text, NULL, 10) : otherwise;
}

__attribute__((constructor)) static void read_options(void) {
  cpu_set_t cores;
  uint64_t weighted = number_in("NUMERICS_EMULATOR_WEIGHTED_INSTRUCTIONS", 0);
  emulator_configure(&(Options){
      .limit = weighted ? weighted : number_in("NUMERICS_EMULATOR_INSTRUCTIONS", UINT64_MAX),
      .is_weighted = weighted != 0,
      .threads = number_in("NUMERICS_EMULATOR_THREADS",
                           sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores)),
      .is_checked = number_in("NUMERICS_EMULATOR_CHECKS", 1),
      .is_reversed = number_in("NUMERICS_EMULATOR_REVERSED", 0),
      .tried = getenv("NUMERICS_EMULATOR_TRIED"),
      .poisoned = getenv("NUMERICS_EMULATOR_POISONED"),
  });
}

__attribute__((destructor)) static void print_count(void) {
  if (getenv("NUMERICS_EMULATOR_COUNT"))
    fprintf(stderr, "\nemulator counted %" PRIu64 "\n", emulator_counted());
}

// A line for each finding, since the runtime's own output is mixed in.
static void print_findings(void) {
  for (const char *line = emulator_findings(), *end; (end = strchr(line, '\n')); line = end + 1)
    fprintf(stderr, "emulator found\t%.*s\n", (int)(end - line), line);
}

HIP hipModuleLoadData(Module **out, const void *code_object) {
  const char *decoder = getenv("NUMERICS_EMULATOR_DECODER");
  if (!decoder) lack("any code, since NUMERICS_EMULATOR_DECODER is not set");
  LOCKED(*out = emulator_load(code_object, decoder));
  if (!*out) lack("this code object, which the decoder could not read");
  if (!strcmp(emulator_chip(*out), emulated_chip())) return SUCCESS;
  LOCKED(emulator_unload(*out));
  *out = NULL;
  return NO_BINARY_FOR_GPU;
}

HIP hipModuleLoadDataEx(Module **out, const void *code_object) {
  return hipModuleLoadData(out, code_object);
}

HIP hipModuleUnload(Module *module) {
  LOCKED(emulator_unload(module));
  return SUCCESS;
}

HIP hipModuleGetFunction(const Kernel **out, const Module *module, const char *name) {
  *out = emulator_kernel(module, name);
  return *out ? SUCCESS : NOT_FOUND;
}

HIP hipFuncGetAttribute(int *value, int attribute, const Kernel *kernel) {
  enum { LDS_BYTES = 1 };
  if (attribute != LDS_BYTES) lack("an attribute of a kernel");
  *value = emulator_lds_bytes(kernel);
  return SUCCESS;
}

HIP hipModuleLaunchKernel(const Kernel *kernel, uint32_t groups_x, uint32_t groups_y,
                          uint32_t groups_z, uint32_t threads_x, uint32_t threads_y,
                          uint32_t threads_z, uint32_t lds_bytes, IGNORED void *stream,
                          void **arguments, void **extra) {
  if (extra) lack("kernel arguments in a buffer");
  uint32_t grid[] = {groups_x, groups_y, groups_z}, block[] = {threads_x, threads_y, threads_z};
  const char *report;
  LOCKED(report = emulator_launch(kernel, grid, block, lds_bytes, arguments); print_findings());
  if (report) give_up(report);
  return SUCCESS;
}

NOTHING_TO_DO(hipFuncSetAttribute)
NOT_OFFERED(hipLaunchKernel) NOT_OFFERED(hipModuleGetGlobal)
