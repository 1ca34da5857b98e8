"""Layers for writing one token on a CPU. Its time goes on reading the weights, and on calls.

The weights push everything else out of the processor's caches, so even a small call is slow.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from solutions.extras.batched import KVCache

GROUPS = (96, 128, 64, 32)  # how many weights may share a scale, fastest first


class SplitLinear(nn.Module):
    """A linear layer that shares a single row's work among the threads, which BLAS may not do."""

    def __init__(self, whole: nn.Linear) -> None:
        super().__init__()
        self.whole = whole
        self.parts = math.gcd(torch.get_num_threads(), whole.out_features)
        self.weights = whole.weight.detach().unflatten(0, (self.parts, -1)).mT
        bias = torch.zeros(whole.out_features) if whole.bias is None else whole.bias.detach()
        self.biases = bias.view(self.parts, 1, -1)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[:-1] != (1, 1):
            return self.whole(x)
        return torch.baddbmm(self.biases, x.expand(self.parts, 1, -1), self.weights).view(1, 1, -1)


class Bytes:
    """A linear layer for one vector, with 8-bit weights.

    weight @ x is a weighted sum of the weight's columns. That is what an embedding bag computes,
    and torch has one that turns bytes into float32 as it goes, so x itself is never rounded.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        n_out, n_in = weight.shape
        group = next(size for size in GROUPS if n_out % size == 0)
        pieces = weight.detach().unflatten(0, (-1, group)).mT.reshape(-1, group)  # of one column
        self.bytes = torch.ops.quantized.embedding_bag_byte_prepack(pieces.contiguous())
        self.rows = torch.arange(len(pieces), dtype=torch.int32)
        self.starts = self.rows[::n_in].contiguous()
        self.shape, self.bias = (n_out // group, n_in), None if bias is None else bias.detach()

    def __call__(self, x: Tensor) -> Tensor:
        """(n_in,) to (n_out,)."""
        y = torch.ops.quantized.embedding_bag_byte_rowwise_offsets(
            self.bytes, self.rows, self.starts, per_sample_weights=x.expand(self.shape).flatten()
        ).view(-1)
        return y if self.bias is None else y.add_(self.bias)


class ByteLinear(nn.Module):
    """A linear layer that reads 8-bit weights for a single token."""

    def __init__(self, whole: nn.Linear) -> None:
        super().__init__()
        self.whole, self.rounded = whole, Bytes(whole.weight, whole.bias)

    def forward(self, x: Tensor) -> Tensor:
        if x.numel() > x.shape[-1]:  # several tokens share one reading of the weights
            return self.whole(x)
        return self.rounded(x.flatten()).view(*x.shape[:-1], -1)


class ByteGPTBlock(nn.Module):
    """The reference's folded `block`, with a short cut for one new token: 8 bits, and few calls."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        sa, (up, activation, down) = block.sa, block.ff.net[:3]
        self.block, self.n_head = block, sa.n_head
        self.rounded = [Bytes(each.weight, each.bias) for each in (sa.qkv, sa.proj, up, down)]
        self.others = block.ln1.forward, block.ln2.forward, activation.forward

    def forward(self, x: Tensor, cache: KVCache | None = None) -> Tensor:
        if cache is None or x.shape[:2] != (1, 1):
            return self.block(x, cache)
        (qkv, proj, up, down), (ln1, ln2, activation) = self.rounded, self.others
        x = x.view(-1)
        q, k, v = qkv(ln1(x)).view(3, 1, self.n_head, 1, -1).unbind()
        x = x + proj(F.scaled_dot_product_attention(q, *cache.extend(k, v)).flatten())
        return (x + down(activation(up(ln2(x))))).view(1, 1, -1)


def suits_bytes(model: nn.Module) -> bool:
    """Whether `Bytes` can stand for each linear layer. Only on x86 is it faster than float32."""
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    weights = [layer.weight for layer in model.modules() if isinstance(layer, nn.Linear)]
    plain = all(w.is_cpu and w.dtype == torch.float32 and len(w) % GROUPS[-1] == 0 for w in weights)
    return plain and x86 and "fbgemm" in torch.backends.quantized.supported_engines
