"""Matrix products."""

import torch
import torch.nn.functional as F
from inputs import Case, activations, biases, weights, with_outliers, with_weights
from torch import Tensor

import harness


@harness.case
def linear(
    tokens: int,
    features: int,
    out_features: int,
    bias: bool = True,
    batch: int = 1,
    std: float = 1.0,
    outliers: float = 1.0,
    frozen: bool = False,
) -> Case:
    """With a batch of 1 the input is a matrix, as in engines that flatten their tokens."""
    x = with_outliers(activations(batch, tokens, features, std=std), outliers).squeeze(0)
    parameters = (weights(out_features, features), biases(out_features))

    def program(x: Tensor, *parameters: Tensor) -> Tensor:
        return F.linear(x, *parameters)

    return with_weights(program, (x,), parameters if bias else parameters[:1], frozen)


@harness.case
def positive_linear(batch: int, tokens: int, features: int, out_features: int) -> Case:
    """Terms of one sign, whose sum outgrows them: the hardest input for a narrow accumulator."""

    def program(x: Tensor, weight: Tensor) -> Tensor:
        return F.linear(x, weight)

    return program, (torch.rand(batch, tokens, features), torch.rand(out_features, features))


@harness.case
def batched_matmul(
    batch: int, m: int, k: int, n: int, transposed: str = "none", std: float = 1.0
) -> Case:
    """`transposed` names the operand that is stored transposed: left, right or none."""
    left, right = {"none": (False, False), "left": (True, False), "right": (False, True)}[
        transposed
    ]

    def program(a: Tensor, b: Tensor) -> Tensor:
        return (a.mT if left else a) @ (b.mT if right else b)

    a = activations(batch, *((k, m) if left else (m, k)), std=std)
    return program, (a, activations(batch, *((n, k) if right else (k, n)), std=k**-0.5))


@harness.case
def matrix_vector(rows: int, columns: int, std: float = 1.0) -> Case:
    def program(matrix: Tensor, vector: Tensor) -> Tensor:
        return matrix @ vector

    return program, (weights(rows, columns), activations(columns, std=std))


@harness.case
def qkv_projection(tokens: int, features: int, heads: int, kv_heads: int, std: float = 1.0) -> Case:
    """Three outputs from one input, each split into heads."""
    head_dim = features // heads

    def program(x: Tensor, *matrices: Tensor) -> list[Tensor]:
        return [F.linear(x, w).view(1, tokens, -1, head_dim).transpose(1, 2) for w in matrices]

    matrices = [weights(count * head_dim, features) for count in (heads, kv_heads, kv_heads)]
    return program, (activations(1, tokens, features, std=std), *matrices)
