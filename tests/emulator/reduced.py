"""The catalogue's cases, made small enough to emulate them all."""

import math

from harness.core.cell import SOFTWARE_BUDGET

# A size over its limit keeps its remainder by 64, and with it the awkwardness of its tiles.
_LIMITS = {"tokens": 128, "keys": 192, "features": 320, "out_features": 192}
_LIMITS |= {"m": 128, "n": 128, "k": 256, "channels": 64, "out_channels": 64}


def _products(function, p):
    """About how many there are in one item of the batch. Other families have few."""
    if function == "conv2d":
        side = p["size"] * (1 + p.get("upsample", False)) / p.get("stride", 1)
        return p["channels"] * p["out_channels"] * (side * p.get("kernel", 3)) ** 2
    if function in ("attention", "projected_attention"):
        return 2 * p["heads"] * p["tokens"] * p.get("keys", p["tokens"]) * p["head_dim"]
    if function == "qkv_projection":
        return 3 * p["tokens"] * p["features"] ** 2
    sizes = {"linear": ("tokens", "features", "out_features"), "batched_matmul": "mkn"}
    return math.prod(p[name] for name in sizes.get(function, ()))


def _slowness(function, p):
    """Over an unaligned length, IREE's fused attention uses no matrix instructions."""
    is_fused = function == "attention" and p.get("fused", True)
    return 100 if is_fused and p.get("keys", p["tokens"]) % 16 else 1


def reduced(case):
    """A case within a software driver's budget keeps its true size."""
    gflop = 2e-9 * _products(case.function, case.params) * case.params.get("batch", 1)
    if gflop * _slowness(case.function, case.params) <= SOFTWARE_BUDGET:
        return case
    params = dict(case.params)
    for name, limit in _LIMITS.items():
        if params.get(name, 0) > limit:
            params[name] = limit - (-params[name] % 64)
    if "size" in params:
        params["size"] = min(params["size"], 18 if params["size"] % 2 else 16)
    if params.get("batch", 1) > 4:
        params["batch"] = 3
    if case.function == "qkv_projection":
        params["features"] = params["heads"] * 32
    elif params.get("heads", 0) > 4:
        group = params["heads"] // params.get("kv_heads", params["heads"])
        params["heads"] = 2 * group
        params |= {"kv_heads": 2} if "kv_heads" in params else {}
    return case.with_params({k: v for k, v in params.items() if v != case.params[k]})
