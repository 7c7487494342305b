// Allocation, copies and fills.
#include <string.h>

#include "hip.h"

static Status allocate(void **out, size_t size) {
  LOCKED(*out = emulator_allocate(size));
  if (!*out) lack("more memory than this machine has");
  return SUCCESS;
}

static Status release(void *base) {
  bool known;
  LOCKED(known = !base || emulator_free(base));
  return known ? SUCCESS : INVALID_VALUE;
}

#define ALLOCATES(name) HIP name(void **out, size_t size) { return allocate(out, size); }
ALLOCATES(hipMalloc) ALLOCATES(hipMallocManaged) ALLOCATES(hipHostMalloc)
ALLOCATES(hipMallocAsync) ALLOCATES(hipMallocFromPoolAsync)

#define FREES(name) HIP name(void *base) { return release(base); }
FREES(hipFree) FREES(hipFreeAsync) FREES(hipHostFree)

HIP hipHostRegister(void *base, size_t size) {
  bool is_mapped;
  LOCKED(is_mapped = emulator_map(base, size));
  return is_mapped ? SUCCESS : OUT_OF_MEMORY;
}

HIP hipHostUnregister(void *base) {
  bool known;
  LOCKED(known = emulator_unmap(base));
  return known ? SUCCESS : INVALID_VALUE;
}

HIP hipHostGetDevicePointer(void **out, void *host) { return *out = host, SUCCESS; }

#define COPIES(name) \
  HIP name(void *to, const void *from, size_t size) { return memmove(to, from, size), SUCCESS; }
COPIES(hipMemcpy) COPIES(hipMemcpyAsync) COPIES(hipMemcpyHtoDAsync)

#define FILLS(name, Given, Item)                                                  \
  HIP name(char *to, Given value, size_t count) {                                 \
    Item item = (Item)value;                                                      \
    for (size_t i = 0; i < count; i++) memcpy(to + i * sizeof item, &item, sizeof item); \
    return SUCCESS; }
FILLS(hipMemset, int, uint8_t) FILLS(hipMemsetAsync, int, uint8_t)
FILLS(hipMemsetD8Async, uint8_t, uint8_t) FILLS(hipMemsetD16Async, uint16_t, uint16_t)
FILLS(hipMemsetD32Async, int, uint32_t)

HIP hipMemPoolGetAttribute(IGNORED void *pool, IGNORED int attribute, uint64_t *value) {
  return *value = 0, SUCCESS;
}

NOTHING_TO_DO(hipMemPoolDestroy) NOTHING_TO_DO(hipMemPoolSetAttribute)
NOTHING_TO_DO(hipMemPoolTrimTo) NOTHING_TO_DO(hipMemPrefetchAsync)
