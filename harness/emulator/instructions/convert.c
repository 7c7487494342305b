// Conversions. Reading and writing an operand already widens and rounds f16.
#include "../core/vector.h"

UNARY(v_cvt_f32_f16, F32, F16, a)
UNARY(v_cvt_f16_f32, F16, F32, a)
UNARY(v_cvt_f64_f32, F64, F32, a)
UNARY(v_cvt_f32_f64, F32, F64, (float)a)

UNARY(v_cvt_f16_i16, F16, I16, (float)a)
UNARY(v_cvt_f16_u16, F16, U16, (float)a)
UNARY(v_cvt_f32_i32, F32, I32, (float)a)
UNARY(v_cvt_f32_u32, F32, U32, (float)a)
UNARY(v_cvt_f64_i32, F64, I32, a)
UNARY(v_cvt_f64_u32, F64, U32, a)
UNARY(v_cvt_f32_ubyte0, F32, U32, a & 255)
UNARY(v_cvt_f32_ubyte1, F32, U32, a >> 8 & 255)
UNARY(v_cvt_f32_ubyte2, F32, U32, a >> 16 & 255)
UNARY(v_cvt_f32_ubyte3, F32, U32, a >> 24)

UNARY(v_cvt_i16_f16, I16, F16, (I16)within(a, INT16_MIN, INT16_MAX))
UNARY(v_cvt_u16_f16, U16, F16, (U16)within(a, 0, UINT16_MAX))
UNARY(v_cvt_i32_f32, I32, F32, (I32)within(a, INT32_MIN, INT32_MAX))
UNARY(v_cvt_u32_f32, U32, F32, (U32)within(a, 0, UINT32_MAX))
UNARY(v_cvt_i32_f64, I32, F64, (I32)within(a, INT32_MIN, INT32_MAX))
UNARY(v_cvt_u32_f64, U32, F64, (U32)within(a, 0, UINT32_MAX))

UNARY(v_cvt_i32_i16, I32, I16, a)
UNARY(v_cvt_u32_u16, U32, U16, a)
OP2(v_cvt_pk_u16_u32, U32, MIN(a, 0xffff) | MIN(b, 0xffff) << 16)
BINARY(v_cvt_pk_i16_i32, U32, I32, I32, (saturated_i16(a) & 0xffffu) | (U32)saturated_i16(b) << 16)

BINARY(v_pack_b32_f16, U32, B16, B16, a | b << 16)
BINARY(v_cvt_pk_rtz_f16_f32, U32, F32, F32, to_half_towards_zero(a) | to_half_towards_zero(b) << 16)
BINARY(v_cvt_pk_f16_f32, U32, F32, F32, to_half(a) | to_half(b) << 16)
BINARY(v_cvt_pk_bf16_f32, U32, F32, F32, to_bfloat(a) | to_bfloat(b) << 16)
UNARY(v_cvt_f32_bf16, F32, B16, float_of(a << 16))
