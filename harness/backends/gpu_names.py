"""IREE's names for GPUs, as in its Codegen/Dialect/GPU/TargetUtils/KnownTargets.cpp."""

import re

# IREE also takes the names of products and generations, while a device reports its chip.
_AMD_CHIPS = {
    "gfx908": ("mi100", "cdna1"),
    "gfx90a": ("mi210", "mi250", "mi250x", "cdna2"),
    "gfx942": ("mi300a", "mi300x", "mi308x", "mi325x"),
    "gfx950": ("mi350x", "mi355x"),
    "gfx1100": ("rx7900xt", "rx7900xtx", "w7800", "w7900"),
    "gfx1101": ("rx7700xt", "rx7800xt", "v710", "w7700"),
    "gfx1103": ("phoenix",),
    "gfx1150": ("strix-point",),
    "gfx1151": ("strix-halo",),
    "gfx1200": ("rx9060xt",),
    "gfx1201": ("r9700", "rx9070", "rx9070xt"),
}
_NVIDIA_CHIPS = {
    "sm_89": r"ada|rtx40\w+",
    "sm_86": r"rtx30\w+",
    "sm_80": "ampere|a100",
    "sm_75": r"turing|rtx20\w+",
    "sm_70": "volta",
    "sm_60": "pascal",
}
# Vulkan names a card as its vendor sells it; Mesa adds the chip. The first row to match wins.
# Each row has the card's own target, then any that an older release has for it.
_VULKAN_CARDS = (
    (r"\b(GFX12\d\d|NAVI4\d)\b|Radeon.*\b(RX 9\d{3}|R9\d{3})", "rdna4"),
    (r"\b(GFX11\d\d|NAVI3\d|PHOENIX|STRIX)|Radeon.*\b(RX 7\d{3}|W7\d{3}|V710)", "rdna3"),
    (r"Radeon\D*\b([78][4-9]0M|80\d0S)\b", "rdna3"),
    (r"\b(GFX103\d|NAVI2\d|VANGOGH|REMBRANDT|RAPHAEL)|Radeon.*\b(RX 6\d{3}|W6\d{3})", "rdna2"),
    (r"\b(GFX101\d|NAVI1\d)\b|Radeon.*\b(RX 5\d{3}|W5\d{3})", "rdna1"),
    (r"(RTX|NVIDIA).* Ada\b|GeForce RTX 40\d\d|NVIDIA L(4|20|40S?)\b", "sm_89 sm_86"),
    (r"GeForce RTX 50\d\d|RTX.* Blackwell|NVIDIA GB10\b", "sm_120 sm_86"),
    (r"NVIDIA (A100|A800|A30|G?[HB][1-8]00|H20)\b", "sm_80"),
    (r"GeForce RTX (30\d\d|2050)|RTX A\d{3,4}\b|NVIDIA A(2|10G?|16|40)\b", "sm_86"),
    (r"GeForce (RTX 20|GTX 16)\d\d|(Quadro|TITAN) RTX|(Tesla|NVIDIA|Quadro) T\d+\b", "sm_75"),
    (r"(Tesla|Quadro) G?V100|TITAN V\b", "sm_70"),
    (r"GeForce GTX? 10\d\d|(Tesla|Quadro) G?P\d+\b|TITAN X(p| \(Pascal)", "sm_60"),
    (r"(Mali|Immortalis)-G([679]2[05]|1)\b", "arm5gen valhall4"),
    (r"(Mali|Immortalis)-G[67]15\b", "valhall4"),
    (r"Mali-G[3567]10\b", "valhall3"),
    (r"Mali-G[67]8\b", "valhall2"),
    (r"Mali-G[57]7\b", "valhall1"),
    (r"\bAdreno\b", "adreno"),
    (r"^V3D 7", "videocore_vii"),
)


def amd_chip(target: str) -> str:
    return next((chip for chip, others in _AMD_CHIPS.items() if target in others), target)


def nvidia_chip(target: str) -> str:
    return next((chip for chip, p in _NVIDIA_CHIPS.items() if re.fullmatch(p, target)), target)


def vulkan_targets(card: str) -> list[str]:
    """Returns IREE's targets for the card that Vulkan calls so, the best first."""
    rows = (targets for pattern, targets in _VULKAN_CARDS if re.search(pattern, card, re.I))
    return next(rows, "").split()
