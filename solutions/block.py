"""Stage 4: many heads, and the transformer block around them."""

import torch
from torch import Tensor, nn

from solutions.attention import Head


class MultiHead(nn.Module):
    """Several heads side by side, each n_embd // n_head wide."""

    def __init__(self, n_head: int, n_embd: int, block_size: int, dropout: float = 0.2) -> None:
        """Sets `self.heads`, and `self.proj` from n_embd to n_embd."""
        # BEGIN SOLUTION
        super().__init__()
        if n_embd % n_head:
            raise ValueError(f"n_embd ({n_embd}) must be a multiple of n_head ({n_head}).")
        head_size = n_embd // n_head
        self.heads = nn.ModuleList(
            Head(n_embd, head_size, block_size, dropout) for _ in range(n_head)
        )
        self.proj = nn.Linear(n_embd, n_embd)
        self.dropout = nn.Dropout(dropout)
        # END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        """x: (B, T, n_embd). Returns (B, T, n_embd)."""
        # BEGIN SOLUTION
        joined = torch.cat([head(x) for head in self.heads], dim=-1)  # (B, T, n_embd)
        return self.dropout(self.proj(joined))
        # END SOLUTION


class FeedForward(nn.Module):
    """A small network that works on each position by itself."""

    def __init__(self, n_embd: int, dropout: float = 0.2) -> None:
        """Sets `self.net`, which is 4 * n_embd wide in the middle."""
        # BEGIN SOLUTION
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(n_embd, 4 * n_embd),
            nn.GELU(),
            nn.Linear(4 * n_embd, n_embd),
            nn.Dropout(dropout),
        )
        # END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        """x: (B, T, n_embd). Returns (B, T, n_embd)."""
        # BEGIN SOLUTION
        return self.net(x)
        # END SOLUTION


def layer_norm(x: Tensor, eps: float = 1e-5) -> Tensor:
    """Shifts and scales each position's vector to mean 0 and variance 1.

    x: (..., C). Returns (..., C). `eps` is added to the variance before its root is taken.
    """
    # BEGIN SOLUTION
    centred = x - x.mean(dim=-1, keepdim=True)
    variance = (centred**2).mean(dim=-1, keepdim=True)  # (..., 1)
    return centred / (variance + eps).sqrt()
    # END SOLUTION


class Block(nn.Module):
    """Attention, then feed-forward. Each reads a normalised copy of x and adds to x."""

    def __init__(self, n_embd: int, n_head: int, block_size: int, dropout: float = 0.2) -> None:
        """Sets `self.sa` with its norm `self.ln1`, and `self.ff` with its norm `self.ln2`."""
        # BEGIN SOLUTION
        super().__init__()
        self.ln1 = nn.LayerNorm(n_embd)
        self.sa = MultiHead(n_head, n_embd, block_size, dropout)
        self.ln2 = nn.LayerNorm(n_embd)
        self.ff = FeedForward(n_embd, dropout)
        # END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        """x: (B, T, n_embd). Returns (B, T, n_embd)."""
        # BEGIN SOLUTION
        x = x + self.sa(self.ln1(x))
        return x + self.ff(self.ln2(x))
        # END SOLUTION
