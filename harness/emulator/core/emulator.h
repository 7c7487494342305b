// The emulator's API for the replacement HIP library. Not thread-safe.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

typedef struct Module Module;
typedef struct Kernel Kernel;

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

// Limits the total instructions that all waves may execute from now on. The default is no limit.
void emulator_limit(uint64_t instructions);

// NULL, or why the dispatch stopped: a line that starts with "unsupported", "fault" or "limit" and
// may quote the instruction, then a line with the cause and the kernel.
EXPORTED const char *emulator_launch(const Kernel *kernel, const uint32_t grid[3],
                                     const uint32_t block[3], uint32_t dynamic_lds_bytes,
                                     void *const *arguments);

// "NAME FORM TYPE..." of one entry of the instruction tables, or NULL after the last.
EXPORTED const char *emulator_operation(uint32_t index);
