// Modules and launches.
#include <stdlib.h>
#include <string.h>

#include "hip.h"

__attribute__((constructor)) static void read_limit(void) {
  const char *limit = getenv("NUMERICS_EMULATOR_INSTRUCTIONS");
  if (limit) emulator_limit(strtoull(limit, NULL, 10));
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
  LOCKED(report = emulator_launch(kernel, grid, block, lds_bytes, arguments));
  if (report) give_up(report);
  return SUCCESS;
}

NOTHING_TO_DO(hipFuncSetAttribute)
NOT_OFFERED(hipLaunchKernel) NOT_OFFERED(hipModuleGetGlobal)
