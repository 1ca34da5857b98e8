"""Faster layers for a loaded Llama. On a CPU, a token takes as long as reading the weights does."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from gptcourse.runs.layers import ByteLinear, suits_bytes
from solutions.extras.batched import KVCache
from solutions.extras.modern import rotate

SMALL = 20_000_000  # with fewer weights than this, there is little time to save


class ByteSwiGLU(nn.Module):
    """`ff`, with one product for its gate and its up."""

    def __init__(self, ff: Any) -> None:
        super().__init__()
        self.both, self.down = ByteLinear(ff.gate, ff.up), ByteLinear(ff.down)

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.both(x).chunk(2, dim=-1)
        return self.down(F.silu(gate) * up)


class ByteAttention(nn.Module):
    """`sa`, with a short cut for one new token: it needs no mask, and no copies of the heads."""

    def __init__(self, sa: Any) -> None:
        super().__init__()
        self.sa, self.qkv = sa, ByteLinear(sa.query, sa.key, sa.value)
        self.proj, self.n_head, self.n_kv_head = ByteLinear(sa.proj), sa.n_head, sa.n_kv_head

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, cache: KVCache | None = None) -> Tensor:
        if cache is None or x.shape[:2] != (1, 1):
            return self.sa(x, cos, sin, cache)
        heads = self.qkv(x).view(1, -1, 1, cos.shape[-1])
        q, k, _ = rotate(heads, cos, sin).split([self.n_head, self.n_kv_head, self.n_kv_head], 1)
        k, v = cache.extend(k, heads[:, -self.n_kv_head :])
        groups = q.view(1, self.n_kv_head, -1, q.shape[-1])  # a group's heads pose as positions
        return self.proj(F.scaled_dot_product_attention(groups, k, v).reshape(x.shape))


def speed_up(model: Any) -> bool:
    """Swaps a float32 model's layers for these, if that would gain time, and says whether it did.

    The float32 weights stay, and prompts are still read with them.
    """
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    large = sum(layer.weight.numel() for layer in layers) >= SMALL
    if not (large and all(map(suits_bytes, layers))):
        return False
    for block in model.blocks:
        block.sa, block.ff = ByteAttention(block.sa), ByteSwiGLU(block.ff)
    model.head = ByteLinear(model.head)
    return True
