"""Stage 3: one head of causal self-attention."""

import math

import torch
from torch import Tensor, nn


def average_past(x: Tensor) -> Tensor:
    """Replaces each position's vector with the mean of it and all earlier ones.

    x: (B, T, C). Returns (B, T, C).
    """
    # BEGIN SOLUTION
    means = [x[:, : t + 1].mean(dim=1) for t in range(x.shape[1])]  # T tensors of (B, C)
    return torch.stack(means, dim=1)
    # END SOLUTION


def average_weights(T: int) -> Tensor:
    """The (T, T) matrix for which `average_weights(T) @ x` equals `average_past(x)`."""
    # BEGIN SOLUTION
    past = torch.ones(T, T).tril()
    return past / past.sum(dim=1, keepdim=True)
    # END SOLUTION


def causal_softmax(scores: Tensor) -> Tensor:
    """Turns each row of scores into weights that sum to 1 and give the future nothing.

    scores: (..., T, T). Returns (..., T, T).
    """
    # BEGIN SOLUTION
    T = scores.shape[-1]
    future = torch.ones(T, T, dtype=torch.bool, device=scores.device).triu(1)
    return scores.masked_fill(future, -math.inf).softmax(dim=-1)
    # END SOLUTION


def attention_scores(q: Tensor, k: Tensor) -> Tensor:
    """Query i's dot product with key j, at [..., i, j], divided by the root of head_size.

    q, k: (..., T, head_size). Returns (..., T, T).
    """
    # BEGIN SOLUTION
    head_size = q.shape[-1]
    return q @ k.mT / math.sqrt(head_size)
    # END SOLUTION


def causal_weights(q: Tensor, k: Tensor) -> Tensor:
    """How much each position attends to itself and to each earlier one.

    q, k: (..., T, head_size). Returns (..., T, T), whose rows sum to 1.
    """
    # BEGIN SOLUTION
    return causal_softmax(attention_scores(q, k))
    # END SOLUTION


class Head(nn.Module):
    """One head of causal self-attention."""

    def __init__(self, n_embd: int, head_size: int, block_size: int, dropout: float = 0.2) -> None:
        """Sets `self.key`, `self.query` and `self.value`, each from n_embd to head_size."""
        # BEGIN SOLUTION
        super().__init__()
        self.key = nn.Linear(n_embd, head_size, bias=False)
        self.query = nn.Linear(n_embd, head_size, bias=False)
        self.value = nn.Linear(n_embd, head_size, bias=False)
        self.dropout = nn.Dropout(dropout)
        # END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        """x: (B, T, n_embd), with T at most block_size. Returns (B, T, head_size)."""
        # BEGIN SOLUTION
        weights = causal_weights(self.query(x), self.key(x))  # (B, T, T)
        return self.dropout(weights) @ self.value(x)  # (B, T, head_size)
        # END SOLUTION
