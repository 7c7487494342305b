// The memory that kernels may touch.
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "wave.h"

// Nothing else is mapped this close to an allocation, so an overrun cannot land in a neighbour.
enum { GUARD_BYTES = 1 << 16 };

static Region *regions;
static size_t region_count;

void poison(void *memory, size_t size) {
  U32 pattern = options.tried ? TRIAL_FILL : POISON;
  for (size_t i = 0; i < size / 4; i++) memcpy((char *)memory + 4 * i, &pattern, 4);
  memcpy((char *)memory + size / 4 * 4, &pattern, size % 4);
}

bool emulator_map(void *base, size_t size) {
  Region *grown = realloc(regions, (region_count + 1) * sizeof(Region));
  if (!grown) return false;
  regions = grown;
  regions[region_count++] = (Region){(uintptr_t)base, size, 0};
  return true;
}

bool emulator_unmap(void *base) {
  for (size_t i = 0; i < region_count; i++) {
    if (regions[i].start == (uintptr_t)base) {
      regions[i] = regions[--region_count];
      return true;
    }
  }
  return false;
}

void *emulator_allocate(size_t size) {
  void *block;
  if (size > SIZE_MAX / 2 || posix_memalign(&block, 4096, size + 2 * GUARD_BYTES)) return NULL;
  char *base = (char *)block + GUARD_BYTES;
  if (!emulator_map(base, size)) {
    free(block);
    return NULL;
  }
  // IREE asks for 64 MiB at start-up. In small pages, filling that outlasts most kernels.
  madvise(base, size, MADV_HUGEPAGE);
  poison(base, size);
  return base;
}

bool emulator_free(void *base) {
  if (!emulator_unmap(base)) return false;
  free((char *)base - GUARD_BYTES);
  return true;
}

U64 number_regions(U64 first_bit) {
  for (size_t i = 0; i < region_count; first_bit += regions[i++].size)
    regions[i].first_bit = first_bit;
  return first_bit;
}

const Region *region_holding(U64 address, U64 size) {
  for (size_t i = region_count; i--;)
    if (holds(&regions[i], address, size)) return &regions[i];
  return NULL;
}

const Region *region_of(const Wave *w, const Instruction *in, U64 address, U32 size) {
  const Region *found = region_holding(address, size);
  if (found) return found;
  if (address >> 32 == ABSENT_APERTURE) unsupported(w, in, "a service of the ROCm runtime");
  for (size_t i = 0; i < region_count; i++) {
    if (address - regions[i].start + GUARD_BYTES < regions[i].size + 2 * GUARD_BYTES)
      fault(w, in, "out-of-bounds access to %u bytes at offset %" PRId64 " of a buffer of %" PRIu64,
            size, (I64)(address - regions[i].start), regions[i].size);
  }
  fault(w, in, "out-of-bounds access to %u bytes far from any buffer", size);
}
