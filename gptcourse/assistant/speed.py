"""Faster layers for a loaded Llama. On a CPU, a token takes as long as reading the weights does."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gptcourse.runs.layers import ByteLinear, Bytes, suits_bytes
from solutions.extras.batched import KVCache
from solutions.extras.modern import rotate

SMALL = 20_000_000  # with fewer weights than this, there is little time to save


class ByteLlamaBlock(nn.Module):
    """`block`, with a short cut for one new token: 8-bit weights, and as few calls as will do."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        sa, ff = block.sa, block.ff
        self.block, self.eps = block, block.ln1.eps
        self.heads = [sa.n_head, sa.n_kv_head, sa.n_kv_head]
        self.qkv = side_by_side(block.ln1, sa.query, sa.key, sa.value)
        self.gate_and_up = side_by_side(block.ln2, ff.gate, ff.up)
        self.proj, self.down = Bytes(sa.proj.weight), Bytes(ff.down.weight)

    def normalised(self, x: Tensor) -> Tensor:
        return x * (x.dot(x).item() / len(x) + self.eps) ** -0.5

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, cache: KVCache | None = None) -> Tensor:
        if cache is None or x.shape[:2] != (1, 1):
            return self.block(x, cos, sin, cache)
        x, n_kv_head, head_size = x.view(-1), self.heads[-1], cos.shape[-1]
        heads = self.qkv(self.normalised(x)).view(1, -1, 1, head_size)
        q, k, _ = rotate(heads, cos, sin).split_with_sizes(self.heads, dim=1)
        k, v = cache.extend(k, heads[:, -n_kv_head:])
        groups = q.view(1, n_kv_head, -1, head_size)  # a group's heads pose as positions
        x = x + self.proj(F.scaled_dot_product_attention(groups, k, v).flatten())
        gate, up = self.gate_and_up(self.normalised(x)).chunk(2)
        return (x + self.down(F.silu(gate) * up)).view(1, 1, -1)


def side_by_side(norm: Any, *layers: nn.Linear) -> Bytes:
    """The layers that read this norm, as one matrix that holds its gain too."""
    return Bytes(torch.cat([layer.weight for layer in layers]) * norm.weight)


def speed_up(model: Any) -> bool:
    """Swaps a float32 model's layers for these, if that would gain time, and says whether it did.

    The float32 weights stay, and prompts are still read with them.
    """
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    large = sum(layer.weight.numel() for layer in layers) >= SMALL
    if not (large and suits_bytes(model)):
        return False
    model.blocks = nn.ModuleList(map(ByteLlamaBlock, model.blocks))
    model.head = ByteLinear(model.head)
    return True
