// The state of one wave, and the helpers that all instruction families share.
#pragma once

#include <string.h>

#include "program.h"

// The operand types, as an instruction's expression sees them. Narrow ones arrive widened.
typedef uint32_t U32, B32, U16, B16, MASK;
typedef int32_t I32, I16;
typedef float F32, F16;
typedef uint64_t U64;
typedef int64_t I64;
typedef double F64;

// NaN as f16, bf16, f32 and f64, and far out of range as an index.
#define POISON 0x7fff7fffu
// A trial fills fresh memory with a finite number, since NaN would hide any change of an output.
#define TRIAL_FILL 0x3c113c11u

// Upper halves of flat addresses that no host address can have.
#define LDS_APERTURE 0xfff10000u
#define SCRATCH_APERTURE 0xfff20000u
#define ABSENT_APERTURE 0xfff30000u

// Bits of the MODE register.
enum {
  ROUNDING = 15, KEEPS_F32_IN = 16, KEEPS_F32_OUT = 32, KEEPS_OTHER_IN = 64, KEEPS_OTHER_OUT = 128,
  KEEPS_DENORMALS = 240, IEEE_MODE = 512,
};

typedef enum { RUNNING, AT_BARRIER, ENDED } State;

enum { QUEUE_LENGTH = 64 };  // no wait can count further back

// A load that a register waits for. Tickets number a wave's accesses in the order of issue.
typedef struct {
  U64 ticket;
  U32 instruction, queues;
} Awaited;

typedef struct {
  U64 ticket;  // of the latest access
  U64 done[ANY_QUEUE + 1];  // for each set of queues, the ticket up to which all have finished
  U64 done_at_barrier[ANY_QUEUE + 1];
  U64 issued[3], tickets[3][QUEUE_LENGTH];
  Awaited halves[FIRST_CONSTANT + VECTOR_REGISTERS][2];  // the scalar registers come first
} Waits;

typedef struct {
  U64 start, size;
  U64 first_bit;  // where it lies in a map with one bit for each byte that a dispatch can reach
} Region;

typedef struct Workgroup Workgroup;

struct Wave {
  _Alignas(64) U32 v[VECTOR_REGISTERS][64];
  U32 *s;
  const Instruction *next;
  const Kernel *kernel;
  Workgroup *group;
  const Region *lds;
  uint8_t *scratch;
  U64 all_lanes, permuted_lanes;
  U32 number, lanes, mode;
  U32 kept_in, kept_out;  // the bits of an f32 denormal that the mode keeps
  State state;
  bool has_signalled;  // the first half of a split barrier
  Waits waits;
};

static inline void enter_mode(Wave *w, U32 mode) {
  w->mode = mode;
  w->kept_in = mode & KEEPS_F32_IN ? ~0u : 0x80000000;
  w->kept_out = mode & KEEPS_F32_OUT ? ~0u : 0x80000000;
}

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

// The mask tells the compiler that no remainder follows its vector loop.
#define EACH_LANE(l) for (size_t l = 0, lanes_ = w->lanes & 96; l < lanes_; l++)
#define EACH_HALF(first) for (size_t first = 0; first < w->lanes; first += 32)
#define EACH_LANE_OF(mask, l) \
  for (U64 left_ = (mask), l; left_ && (l = __builtin_ctzll(left_), 1); left_ &= left_ - 1)

#define BITS_8(n) 1u << n, 2u << n, 4u << n, 8u << n, 16u << n, 32u << n, 64u << n, 128u << n
// A table lookup vectorises, whereas a shift by the lane number does not.
static const U32 LANE_BIT[32] = {BITS_8(0), BITS_8(8), BITS_8(16), BITS_8(24)};

static inline U64 scalar_pair(const Wave *w, U32 index) {
  return w->s[index] | (U64)w->s[index + 1] << 32;
}

static inline U64 mask_at(const Wave *w, U32 index) { return scalar_pair(w, index) & w->all_lanes; }
static inline U64 active_lanes(const Wave *w) { return mask_at(w, EXEC); }

static inline U64 read_scalar(const Wave *w, Operand from) {
  return from.count == 2 ? scalar_pair(w, from.index) : w->s[from.index];
}

static inline void write_scalar(Wave *w, Operand to, U64 value) {
  w->s[to.index] = (U32)value;
  if (to.count == 2) w->s[to.index + 1] = value >> 32;
}

// Both abort the dispatch. A fault is a bug in the kernel; unsupported is a gap in the emulator.
_Noreturn void fault(const Wave *w, const Instruction *in, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
_Noreturn void unsupported(const Wave *w, const Instruction *in, const char *what);

extern Options options;

static inline bool holds(const Region *r, U64 address, U64 size) {
  return r->size >= size && address - r->start <= r->size - size;
}

// The mapped region that holds those bytes. If none does, the first gives NULL and the second
// faults.
const Region *region_holding(U64 address, U64 size);
const Region *region_of(const Wave *w, const Instruction *in, U64 address, U32 size);
// Gives each region its place in the map of bytes, from `first_bit` on. Returns the map's size.
U64 number_regions(U64 first_bit);
void poison(void *memory, size_t size);
