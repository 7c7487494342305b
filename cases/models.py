"""Whole models, and blocks of them, as their own libraries define them."""

import importlib
from typing import Any

import torch
from torch import Tensor

import harness
from harness.core.errors import CellError
from harness.core.status import Status

VAE, LLM = "stabilityai/sdxl-vae", "HuggingFaceTB/SmolLM2-135M-Instruct"
_VAE_LAYOUT = {
    "block_out_channels": (128, 256, 512, 512),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "layers_per_block": 2,
}
_VAE_SCALING = 0.13025
_TEXT = (
    "A compiler turns a program into another that should give the same numbers. When it does "
    "not, the first question is which operation went wrong, and the second is since when. "
)
_Case = tuple[Any, tuple[Tensor, ...], dict[str, Any]]


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        cause = f"this case needs {error.name}: install the harness with its extra `models`"
        raise CellError(Status.UNSUPPORTED, cause) from None


def _fetched(kind: Any, name: str, **options: Any) -> Any:
    """From the local cache if it is there, so that a rerun needs no network."""
    for only_local in (True, False):
        try:
            return kind.from_pretrained(name, local_files_only=only_local, **options)
        except (OSError, ValueError) as error:
            failure = error
    cause = (
        f"{name} is not in the Hugging Face cache, and cannot be fetched. Where it can be, run "
        f"`hf download {name}`, and point HF_HOME at that cache"
    )
    raise CellError(Status.UNSUPPORTED, cause) from failure


@harness.case(output="image")
def vae_decoder(size: int = 8, latent: str = "random", trained: bool = True) -> _Case:
    """`latent` is random, or that of a black picture. The picture is 8 × `size` wide."""
    if latent not in ("random", "black"):
        raise ValueError(f"latent is random or black, not {latent!r}")
    kind = _library("diffusers").AutoencoderKL
    vae = _fetched(kind, VAE, use_safetensors=True) if trained else kind(**_VAE_LAYOUT)
    z = torch.randn(1, 4, size, size) / _VAE_SCALING
    if latent == "black":
        with torch.no_grad():
            z = vae.encode(-torch.ones(1, 3, 8 * size, 8 * size)).latent_dist.mode()
    del vae.encoder
    return vae.decode, (z,), {}


def _llm(tokens: int) -> tuple[Any, Tensor]:
    transformers = _library("transformers")
    model = _fetched(transformers.AutoModelForCausalLM, LLM, dtype=torch.float32)
    ids = _fetched(transformers.AutoTokenizer, LLM)(_TEXT * (1 + tokens // 16))["input_ids"]
    return model, torch.tensor([ids[:tokens]])


@harness.case(output="logits")
def llm_prefill(tokens: int = 16) -> _Case:
    model, ids = _llm(tokens)

    def prefill(input_ids: Tensor) -> Any:
        # IREE does not compile the mask that transformers would make.
        positions = torch.arange(input_ids.shape[1])
        mask = (positions <= positions[:, None])[None, None]
        return model(input_ids, attention_mask=mask, use_cache=False)

    return prefill, (), {"input_ids": harness.dynamic(ids, 1)}


@harness.case(output="logits")
def llm_decode(steps: int = 3, prompt: int = 16, cache: int = 32) -> _Case:
    """The tokens are the text's own, so that a near tie cannot send the two runs apart."""
    if prompt + steps > cache:
        raise ValueError(f"a cache of {cache} cannot hold {prompt} + {steps} tokens")
    model, ids = _llm(prompt + steps)
    with torch.no_grad():
        layers = model(ids[:, :prompt], use_cache=True).past_key_values.layers

    def padded(filled: Tensor) -> Tensor:
        return torch.nn.functional.pad(filled, (0, 0, 0, cache - prompt))

    def step(token: Tensor, position: Tensor, keys: list[Tensor], values: list[Tensor]) -> Any:
        return model(
            token,
            attention_mask=(torch.arange(cache) <= position).expand(1, 1, 1, cache),
            position_ids=position[None],
            past_key_values=_FlatCache(keys, values, position),
        ).logits

    tokens, positions = ids[0, prompt:].reshape(-1, 1, 1), torch.arange(prompt, prompt + steps)
    state = {
        "keys": [padded(layer.keys) for layer in layers],
        "values": [padded(layer.values) for layer in layers],
    }
    return step, (harness.per_step(tokens), harness.per_step(positions[:, None])), state


class _FlatCache:
    """All that the model asks of a cache, once it is given its mask and its positions."""

    def __init__(self, keys: list[Tensor], values: list[Tensor], position: Tensor) -> None:
        self._keys, self._values, self._position = keys, values, position

    def update(
        self, key: Tensor, value: Tensor, layer: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        self._keys[layer][:, :, self._position] = key
        self._values[layer][:, :, self._position] = value
        return self._keys[layer], self._values[layer]


@harness.case
def unet_block(size: int = 16) -> _Case:
    """At 1024 pixels `size` is 64."""
    block = _library("diffusers.models.unets.unet_2d_blocks").CrossAttnDownBlock2D(
        in_channels=320,
        out_channels=640,
        temb_channels=1280,
        resnet_eps=1e-5,
        resnet_act_fn="silu",
        num_attention_heads=10,
        cross_attention_dim=2048,
        use_linear_projection=True,
    )
    context = {"temb": torch.randn(1, 1280), "encoder_hidden_states": torch.randn(1, 77, 2048)}
    return block, (torch.randn(1, 320, size, size),), context


@harness.case
def mmdit_block(image_tokens: int = 256, text_tokens: int = 154) -> _Case:
    """At 512 pixels there are 1,024 image tokens."""
    block = _library("diffusers.models.attention").JointTransformerBlock(1536, 24, 64)
    tokens = torch.randn(1, image_tokens, 1536), torch.randn(1, text_tokens, 1536)
    return block, tokens, {"temb": torch.randn(1, 1536)}


@harness.case
def int8_feed_forward(tokens: int = 154) -> _Case:
    """torchao quantises the weights once, and the activations of each token as it runs."""
    torchao = _library("torchao.quantization")
    block = _library("diffusers.models.attention").FeedForward(
        1536, activation_fn="gelu-approximate"
    )
    torchao.quantize_(block, torchao.Int8DynamicActivationInt8WeightConfig())
    return block, (torch.randn(1, tokens, 1536),), {}
