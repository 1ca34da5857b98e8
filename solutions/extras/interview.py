"""The interview question, answered with nothing from the earlier stages."""

import math

import torch
from torch import Tensor


def causal_multi_head_attention(
    x: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor, w_o: Tensor, n_head: int
) -> Tensor:
    """x: (B, T, C). Each w: (C, C), applied as `x @ w`. Returns (B, T, C)."""
    # BEGIN SOLUTION
    B, T, C = x.shape
    if C % n_head:
        raise ValueError(f"C ({C}) must be a multiple of n_head ({n_head}).")
    head_size = C // n_head
    # Cut the channels into heads, and only then move the heads in front of time.
    q, k, v = ((x @ w).reshape(B, T, n_head, head_size).transpose(1, 2) for w in (w_q, w_k, w_v))
    scores = q @ k.mT / math.sqrt(head_size)  # (B, n_head, T, T)
    future = torch.ones(T, T, dtype=torch.bool, device=x.device).triu(1)
    mixed = scores.masked_fill(future, -math.inf).softmax(dim=-1) @ v  # (B, n_head, T, head_size)
    return mixed.transpose(1, 2).reshape(B, T, C) @ w_o
    # END SOLUTION
