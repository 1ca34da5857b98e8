"""Every head at once, and a cache that spares the sampler from rereading its own text."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def split_heads(x: Tensor, n_head: int) -> Tensor:
    """(B, T, n_head * head_size) to (B, n_head, T, head_size)."""
    # BEGIN SOLUTION
    return x.unflatten(-1, (n_head, -1)).transpose(1, 2)
    # END SOLUTION


def join_heads(x: Tensor) -> Tensor:
    """(B, n_head, T, head_size) to (B, T, n_head * head_size)."""
    # BEGIN SOLUTION
    return x.transpose(1, 2).flatten(2)
    # END SOLUTION


def future_mask(q: Tensor, k: Tensor) -> Tensor:
    """(T, S): -inf where a key comes after the query. The T queries are the last of S positions."""
    # BEGIN SOLUTION
    T, S = q.shape[-2], k.shape[-2]
    return q.new_full((T, S), -math.inf).triu(S - T + 1)
    # END SOLUTION


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Causal attention. Keys and values may reach further back than the queries do.

    q: (B, n_head, T, head_size). k, v: (B, n_head, S, head_size). Returns the shape of q.
    """
    # BEGIN SOLUTION
    if q.shape[-2] == k.shape[-2]:  # a square mask is one that torch can make for itself
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)
    return F.scaled_dot_product_attention(q, k, v, future_mask(q, k))
    # END SOLUTION


class KVCache:
    """One layer's keys and values for the positions that it has read so far."""

    def __init__(self, block_size: int) -> None:
        """Sets `self.length`, the number of positions held, which never exceeds block_size."""
        # BEGIN SOLUTION
        self.block_size = block_size
        self.length = 0
        # END SOLUTION

    def extend(self, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Takes k and v for T new positions, (B, n_head, T, head_size). Returns all so far."""
        # BEGIN SOLUTION
        B, n_head, T, head_size = k.shape
        if self.length == 0:  # room for the whole context, so that nothing is copied twice
            self.k = k.new_empty(B, n_head, self.block_size, head_size)
            self.v = torch.empty_like(self.k)
        start, self.length = self.length, self.length + T
        self.k[:, :, start : self.length] = k
        self.v[:, :, start : self.length] = v
        return self.k[:, :, : self.length], self.v[:, :, : self.length]
        # END SOLUTION


class BatchedAttention(nn.Module):
    """What `MultiHead` computes, with one matrix for all the queries, keys and values."""

    def __init__(self, n_embd: int, n_head: int, qkv_bias: bool = False, bias: bool = True) -> None:
        """Sets `self.n_head`, `self.qkv` (biased if qkv_bias) and `self.proj` (biased if bias)."""
        # BEGIN SOLUTION
        super().__init__()
        self.n_head = n_head
        self.qkv = nn.Linear(n_embd, 3 * n_embd, bias=qkv_bias)
        self.proj = nn.Linear(n_embd, n_embd, bias=bias)
        # END SOLUTION

    def forward(self, x: Tensor, cache: KVCache | None = None) -> Tensor:
        """x: (B, T, n_embd), the positions after those in `cache`. Returns (B, T, n_embd)."""
        # BEGIN SOLUTION
        q, k, v = split_heads(self.qkv(x), 3 * self.n_head).chunk(3, dim=1)
        if cache is not None:
            k, v = cache.extend(k, v)
        return self.proj(join_heads(attend(q, k, v)))
        # END SOLUTION
