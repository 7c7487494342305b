// Vector comparisons. The decoder makes v_cmpx one of these, with EXEC as its destination.
#include "../core/vector.h"

#define COMPARE(name, suffix, T, holds) BINARY(v_cmp_##name##_##suffix, MASK, T, T, holds)

#define INTEGERS(name, holds)                                       \
  COMPARE(name, u16, U16, holds) COMPARE(name, i16, I16, holds)     \
  COMPARE(name, u32, U32, holds) COMPARE(name, i32, I32, holds)     \
  COMPARE(name, u64, U64, holds) COMPARE(name, i64, I64, holds)
INTEGERS(eq, a == b)
INTEGERS(ne, a != b)
INTEGERS(lt, a < b)
INTEGERS(le, a <= b)
INTEGERS(gt, a > b)
INTEGERS(ge, a >= b)

#define EACH_FLOAT(name, holds) \
  COMPARE(name, f16, F16, holds) COMPARE(name, f32, F32, holds) COMPARE(name, f64, F64, holds)
#define FLOATS(name, opposite, holds) EACH_FLOAT(name, holds) EACH_FLOAT(opposite, !(holds))
FLOATS(eq, neq, a == b)
FLOATS(lg, nlg, (a < b) | (a > b))
FLOATS(lt, nlt, a < b)
FLOATS(le, nle, a <= b)
FLOATS(gt, ngt, a > b)
FLOATS(ge, nge, a >= b)
FLOATS(o, u, (a == a) & (b == b))

// Signalling and quiet NaN, then from -infinity up through normals, denormals and zeros.
static inline U32 class_of(U32 bits, U32 width, U32 fraction_bits) {
  U32 size = bits & low_bits(width - 1), normal = 1u << fraction_bits;
  U32 infinity = low_bits(width - 1) & -normal;
  if (size > infinity) return size >> (fraction_bits - 1) & 1;
  U32 rank = (size > 0) + (size >= normal) + (size == infinity);
  return bits == size ? 6 + rank : 5 - rank;
}

BINARY(v_cmp_class_f16, MASK, B16, U16, b >> class_of(a, 16, 10) & 1)
BINARY(v_cmp_class_f32, MASK, B32, U32, b >> class_of(a, 32, 23) & 1)

// The lower word only says whether the fraction is zero.
static inline U32 upper_word(double x) {
  U64 bits;
  memcpy(&bits, &x, 8);
  return bits >> 32 | ((U32)bits != 0);
}

BINARY(v_cmp_class_f64, MASK, F64, U32, b >> class_of(upper_word(a), 32, 20) & 1)
