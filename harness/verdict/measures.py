"""Metrics for images and logits: PSNR, top-1 agreement, KL. They do not affect the verdict."""

import math
import struct
import zlib
from dataclasses import replace

import numpy as np

from harness.core.expected import Array
from harness.verdict.blocks import rms
from harness.verdict.comparison import Comparison
from harness.verdict.figures import Figures

_MAGENTA, _GAP, _SMALLEST_SIDE = (255, 0, 255), 4, 256


def with_measures(figures: Figures, c: Comparison) -> Figures:
    if not c.floating or not c.finite.any():
        return figures
    if c.expected.kind == "image" and c.finite.all():
        error = rms(_shown(c.actual) - _shown(c.reference), c.finite)
        return replace(figures, psnr=-20 * math.log10(error) if error else math.inf)
    if c.expected.kind == "logits":
        rows = [v.reshape(-1, c.shape[-1]) for v in (c.actual, c.reference)]
        agreeing, divergence = np.mean([_compared(*pair) for pair in zip(*rows, strict=True)], 0)
        kl = float(divergence) if math.isfinite(divergence) else None
        return replace(figures, top1_agreement=100 * float(agreeing), kl_divergence=kl)
    return figures


def _compared(actual: Array, reference: Array) -> tuple[bool, float]:
    """Returns whether the top token matches the reference, and KL(reference ‖ actual) in nats."""
    got, wanted = _log_softmax(actual), _log_softmax(reference)
    agrees = not np.isnan(got).any() and wanted[got.argmax()] == wanted.max()
    divergence = np.sum(np.exp(wanted) * (wanted - got), where=wanted > -np.inf)
    return bool(agrees), float(np.maximum(divergence, 0.0))


def _log_softmax(row: Array) -> Array:
    shifted: Array = row.astype(np.float64) - float(row.max())
    return shifted - math.log(np.exp(shifted).sum())


def _shown(image: Array) -> Array:
    """Maps pixels from -1..1 to 0..1 and clamps them, as image pipelines do after the decoder."""
    return np.clip(image.astype(np.float32) / 2 + 0.5, 0, 1)


def pictures_of(c: Comparison) -> dict[str, bytes]:
    """Returns a PNG of the reference, output and difference, for the worst image of a batch."""
    if c.expected.kind != "image" or not c.floating or len(c.shape) < 2:
        return {}
    channels = c.shape[-3] if len(c.shape) > 2 and c.shape[-3] == 3 else 1
    shape = (-1, channels, *c.shape[-2:])
    badness = np.where(c.finite, np.abs(c.error), np.inf).reshape(shape)
    worst = int(badness.max((1, 2, 3)).argmax())
    reference, actual = (_shown(v.reshape(shape)[worst]) for v in (c.reference, c.actual))
    difference = np.abs(actual - reference)
    difference /= np.nan_to_num(difference).max() or 1.0
    gap = np.ones((channels, shape[-2], _GAP), np.float32)
    whole = np.concatenate([reference, gap, actual, gap, difference], -1).transpose(1, 2, 0)
    pixels = np.where(np.isnan(whole).any(-1, keepdims=True), _MAGENTA, np.round(whole * 255))
    zoom = max(1, _SMALLEST_SIDE // max(shape[-2:]))
    return {"difference.png": _png(pixels.astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1))}


def _png(pixels: Array) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    height, width, _ = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)  # 8 bits of each of RGB
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )
