"""Quicker ways to train on a CPU, which are swapped in for the plain ones in `solutions`."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from solutions.extras.batched import future_mask
from solutions.extras.modern import HalfFeedForward, ModernAttention


def attend_by_products(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """`attend`. In bfloat16 on a CPU, two batched products beat the fused kernel."""
    scale = 1 / math.sqrt(q.shape[-1])
    scores = torch.baddbmm(future_mask(q, k), q.flatten(0, 1), k.flatten(0, 1).mT, alpha=scale)
    return (scores.softmax(dim=-1) @ v.flatten(0, 1)).view(q.shape)


class SquaredReLU(torch.autograd.Function):
    """`squared_relu`, with one pass over memory on the way back, where autograd makes four."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        positive = x.relu()
        ctx.save_for_backward(positive)
        return positive * positive

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.addcmul(grad.new_zeros(()), grad, *ctx.saved_tensors, value=2)


def use_cpu_kernels(model: nn.Module, bf16: bool) -> None:
    for layer in model.modules():
        if isinstance(layer, HalfFeedForward):
            layer.activation = SquaredReLU.apply
        if isinstance(layer, ModernAttention) and bf16:
            layer.attend = attend_by_products
