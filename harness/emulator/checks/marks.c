// Maps with one bit for each byte that a dispatch can reach. Only the pages in use take memory.
#include <sys/mman.h>

#include "checks.h"

static size_t words_for(U64 bits) { return bits / 64 + 2; }

void *reserve(size_t size) {
  void *zeros =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return zeros == MAP_FAILED ? NULL : zeros;
}

bool create_marks(Marks *marks, U64 bits) {
  U64 *words = reserve(2 * words_for(bits) * sizeof(U64));
  if (!words) return false;
  *marks = (Marks){words, words + words_for(bits)};
  return true;
}

void destroy_marks(Marks *marks, U64 bits) {
  if (marks->read) munmap(marks->read, 2 * words_for(bits) * sizeof(U64));
}

// Runs `work` for each `word` of the map that the bits from `first` to `end` lie in, with their
// `mask`.
#define EACH_WORD(first, end, work)                                                \
  for (U64 word = (first) / 64, last = ((end) - 1) / 64; word <= last; word++) {   \
    U64 mask = word == (first) / 64 ? ~0ull << (first) % 64 : ~0ull;               \
    if (word == last) mask &= ~0ull >> (63 - ((end) - 1) % 64);                    \
    work;                                                                          \
  }

// The same for a footprint. Neighbouring lanes often adjoin or coincide, and are taken as one.
#define EACH_WORD_OF(f, work) {                                                    \
    const Places *p = &(f)->places;                                                \
    U64 origin = first_bit(p), first = origin + p->offset[__builtin_ctzll(p->lanes)], end = first; \
    EACH_LANE_OF(p->lanes, l) {                                                    \
      U64 bit = origin + p->offset[l];                                             \
      if (bit != end && bit + p->size != end) {                                    \
        EACH_WORD(first, end, work)                                                \
        first = bit;                                                               \
      }                                                                            \
      end = bit + p->size;                                                         \
    }                                                                              \
    EACH_WORD(first, end, work) }

void mark(Marks *marks, const Footprint *f) {
  U64 *map = f->is_store ? marks->written : marks->read;
  EACH_WORD_OF(f, map[word] |= mask)
}

void unmark(Marks *marks, const Footprint *f) {
  U64 *map = f->is_store ? marks->written : marks->read;
  EACH_WORD_OF(f, map[word] &= ~mask)
}

U64 conflict(const Marks *marks, const Footprint *f) {
  const U64 *other = f->is_store ? marks->read : marks->written;
  EACH_WORD_OF(f, U64 met = (marks->written[word] | other[word]) & mask;
               if (met) return 64 * word + __builtin_ctzll(met))
  return NO_BIT;
}

bool any_written(const Marks *marks, U64 first, U64 end) {
  EACH_WORD(first, end, if (marks->written[word] & mask) return true)
  return false;
}
