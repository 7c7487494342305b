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

struct Wave {
  _Alignas(64) U32 v[VECTOR_REGISTERS][64];
  U32 *s;
  const Instruction *next;
  const Kernel *kernel;
  uint8_t *lds, *scratch;
  U64 all_lanes, permuted_lanes;
  U32 lanes, lds_bytes, mode;
  State state;
};

// The mask tells the compiler that no remainder follows its vector loop.
#define EACH_LANE(l) for (size_t l = 0, lanes_ = w->lanes & 96; l < lanes_; l++)
#define EACH_LANE_OF(mask, l) \
  for (U64 left_ = (mask), l; left_ && (l = __builtin_ctzll(left_), 1); left_ &= left_ - 1)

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

typedef struct {
  U64 start, size;
} Region;

// The mapped region that holds those bytes. Faults if none does.
Region region_of(const Wave *w, const Instruction *in, U64 address, U32 size);
void poison(void *memory, size_t size);
