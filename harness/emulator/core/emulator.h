// The emulator's API for the replacement HIP library. Not thread-safe.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

typedef struct Module Module;
typedef struct Kernel Kernel;

typedef struct {
  uint64_t limit;        // on the instructions that all waves may execute from now on
  uint32_t is_weighted;  // each instruction counts by its cost, and the count is extrapolated
  uint32_t threads;
  uint32_t is_checked;   // for races and missing waits
  // A trial, which finds out whether the order of overlapping accesses matters. See trial.c.
  uint32_t is_reversed;
  const char *tried;     // names of kernels, one to a line. NULL if this is no trial.
  const char *poisoned;  // lines of KERNEL@ADDRESS, or "all"
} Options;

// Before any module is loaded. The strings must outlive their use. The default is one thread,
// checks, and no limit.
EXPORTED void emulator_configure(const Options *options);

// Device addresses are host addresses. Kernels reach only memory that is mapped.
EXPORTED void *emulator_allocate(size_t size);
EXPORTED bool emulator_free(void *base);
EXPORTED bool emulator_map(void *base, size_t size);
EXPORTED bool emulator_unmap(void *base);

// Runs `decoder` on the code object. NULL if that fails.
EXPORTED Module *emulator_load(const void *code_object, const char *decoder);
EXPORTED void emulator_unload(Module *module);
EXPORTED const char *emulator_chip(const Module *module);
EXPORTED const Kernel *emulator_kernel(const Module *module, const char *name);
EXPORTED uint32_t emulator_lds_bytes(const Kernel *kernel);
uint32_t emulator_max_lds_bytes(const char *chip);

// NULL, or why the dispatch stopped: a line that starts with "unsupported", "fault" or "limit" and
// may quote the instruction, then a line with the cause and the kernel.
EXPORTED const char *emulator_launch(const Kernel *kernel, const uint32_t grid[3],
                                     const uint32_t block[3], uint32_t dynamic_lds_bytes,
                                     void *const *arguments);

// What the checks found in the last launch, a line for each. reports.py describes the fields.
EXPORTED const char *emulator_findings(void);
// The instructions counted since the emulator was configured.
EXPORTED uint64_t emulator_counted(void);

// "NAME FORM TYPE..." of one entry of the instruction tables, or NULL after the last.
EXPORTED const char *emulator_operation(uint32_t index);
