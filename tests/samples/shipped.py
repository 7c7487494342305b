"""A small transformer with a KV cache, and its export by iree-turbine."""

import torch
import torch.nn.functional as F
from torch import nn

import harness

WORDS, WIDTH, SLOTS, LAYERS, PROMPT = 24, 16, 8, 2, 4


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)  # the same weights in the export and in the reference
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.qkv = nn.ModuleList(nn.Linear(WIDTH, 3 * WIDTH, bias=False) for _ in range(LAYERS))

    def prefill(self, tokens, cache):
        return self.decode(tokens, torch.arange(len(tokens)), cache)

    def decode(self, tokens, positions, cache):
        x, is_ahead = self.embed(tokens), torch.arange(SLOTS) > positions[:, None]
        for layer, project in enumerate(self.qkv):
            q, kv = project(x).split([WIDTH, 2 * WIDTH], -1)
            cache[positions + layer * SLOTS] = kv
            keys, values = cache[layer * SLOTS : (layer + 1) * SLOTS].chunk(2, -1)
            x = x + (q @ keys.T / 4).masked_fill(is_ahead, -1e4).softmax(-1) @ values
        return x @ self.embed.weight.T


def calls(model):
    cache, tokens = torch.zeros(LAYERS * SLOTS, 2 * WIDTH), torch.randint(WORDS, (PROMPT + 3,))
    steps = tokens[PROMPT:, None], torch.arange(PROMPT, PROMPT + 3)[:, None]
    return [
        (model.prefill, (tokens[:PROMPT], cache)),
        (model.decode, (*map(harness.per_step, steps), cache)),
    ]


def paired_with(archive):
    files = {"mlir": "llm.mlir", "parameters": f"model={archive}"}
    return harness.case(**files, entry=["prefill", "decode"], variant="f32", output="logits")


@paired_with("llm.irpa")
def shipped():
    return calls(Transformer())


@paired_with("swapped.irpa")
def swapped():
    return calls(Transformer())


@harness.case
def export():
    """Writes the files. As a case, it runs in the worker, which has torch loaded."""
    from iree.turbine import aot

    model = Transformer()
    (_, prompt), (_, (tokens, positions, cache)) = calls(model)
    aot.externalize_module_parameters(model)
    programs = aot.FxProgramsBuilder(model)
    programs.export_program(Transformer.prefill, args=prompt, name="prefill", strict=False)
    step = tokens[0], positions[0], cache
    programs.export_program(Transformer.decode, args=step, name="decode", strict=False)
    aot.export(programs).save_mlir("llm.mlir")
    aot.save_module_parameters("llm.irpa", model)
    model.qkv[1].weight.data = model.qkv[0].weight.data.clone()
    aot.save_module_parameters("swapped.irpa", model)
    return (lambda x: F.interpolate(x, scale_factor=2, mode="bilinear")), (torch.randn(1, 1, 2, 2),)
