"""Maps the mnemonics of different chips and encodings to one name per operation."""

import re
from functools import cache

_WIDTHS = {"ubyte": "u8", "sbyte": "i8", "ushort": "u16", "sshort": "i16", "byte": "b8"}
_WIDTHS |= {"short": "b16", "dword": "b32"}
_WIDTHS |= {f"dwordx{count}": f"b{32 * count}" for count in (2, 3, 4, 8, 16)}
_SPELLINGS = (
    (r"(_e32|_e64)?(_sdwa|_dpp)?$", ""),
    (r"^v_dual_", "v_"),
    (r"_num_", "_"),
    (r"^s_wait_(load|ds|km|loadcnt_ds|storecnt_ds)cnt$", "s_waitcnt"),
    (r"^s_add_co_ci_", "s_addc_"),
    (r"^s_sub_co_ci_", "s_subb_"),
    (r"^(s_add|s_sub|s_addk|v_mad)_co_", r"\1_"),
    (r"^(v_(?:add|sub|subrev))_nc_", r"\1_"),
    (r"^v_(add|sub)[cb](rev)?_co_", r"v_\1\2_co_ci_"),
    (r"^v_accvgpr_(read|write|mov)_", "v_mov_"),
    (r"^v_cmpx_", "v_cmp_"),
    (r"^([sv])_fma(c|ak|mk)_", r"\1_fma_"),
    (r"^v_pk_fmac_", "v_pk_fma_"),
    (r"^v_dot2(c|acc)_", "v_dot2_"),
    (r"^v_dot4c_", "v_dot4_"),
    (r"^v_cvt_pkrtz_", "v_cvt_pk_rtz_"),
    (r"^v_ffbh_u32", "v_clz_i32_u32"),
    (r"^v_ffbh_i32", "v_cls_i32"),
    (r"^v_ffbl_b32", "v_ctz_i32_b32"),
    (r"^s_ff1_", "s_ctz_"),
    (r"^s_flbit_i32_b", "s_clz_i32_u"),
    (r"^s_flbit_i32$", "s_cls_i32"),
    (r"^s_(and|or)n2_", r"s_\1_not1_"),
    (r"^s_setreg_imm32_", "s_setreg_"),
    (r"^ds_read", "ds_load"),
    (r"^ds_write", "ds_store"),
    (r"^(ds_load|ds_store)2st64_", r"\1_2addr_stride64_"),
    (r"^(ds_load|ds_store)2_", r"\1_2addr_"),
    (r"^(ds_[a-z]+)_rtn_", r"\1_"),
    (r"_d16(_hi)?", ""),
    *((rf"(_load|_load_lds|_store)_{old}$", rf"\1_{new}") for old, new in _WIDTHS.items()),
    (r"_load_b16$", "_load_u16"),
    (r"_atomic_(swap|cmpswap|and|or|xor)$", r"_atomic_\1_b32"),
    (r"_atomic_add$", "_atomic_add_u32"),
    (r"_atomic_u(min|max)$", r"_atomic_\1_u32"),
    (r"_atomic_s(min|max)$", r"_atomic_\1_i32"),
)


@cache
def table_name(mnemonic: str) -> str:
    """Returns the table name. The operand decoders handle the dropped parts, like cmpx or d16."""
    for pattern, replacement in _SPELLINGS:
        mnemonic = re.sub(pattern, replacement, mnemonic)
    return mnemonic
