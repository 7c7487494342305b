// Floats of 8 bits. fp8 has 3 bits of fraction, and bf8 has 2. CDNA 3 has their fnuz forms, whose
// bias is one more and whose only special value is NaN. The other chips have those of OCP.
#pragma once

#include "../core/vector.h"

enum { FP8_FRACTION = 3, BF8_FRACTION = 2 };

// The value of each of the 256 codes, on this wave's chip.
const F32 *fp8_values(const Wave *w, int fraction_bits);
