"""The catalogue's cases, made small enough to emulate them all."""

# A size over its limit keeps its remainder by 64, and with it the awkwardness of its tiles.
_LIMITS = {"tokens": 128, "keys": 192, "features": 320, "out_features": 192, "rows": 128}
_LIMITS |= {"columns": 1280, "m": 128, "n": 128, "k": 256, "channels": 64, "out_channels": 64}
_LIMITS |= {"vocabulary": 1024, "length": 192, "slots": 192}


def reduced(case):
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
