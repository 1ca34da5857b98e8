"""Stage 5: the whole GPT."""

import torch
from torch import Tensor, nn

from solutions.batching import next_token_loss
from solutions.block import Block


def embed(idx: Tensor, tok_emb: nn.Embedding, pos_emb: nn.Embedding) -> Tensor:
    """Each token's vector plus the vector of the position where it stands.

    idx: (B, T). Returns (B, T, n_embd).
    """
    # BEGIN SOLUTION
    positions = torch.arange(idx.shape[1], device=idx.device)  # (T,)
    return tok_emb(idx) + pos_emb(positions)
    # END SOLUTION


class GPT(nn.Module):
    """The whole transformer: token ids in, scores for each next token out."""

    def __init__(
        self,
        vocab_size: int,
        n_embd: int = 384,
        n_head: int = 6,
        n_layer: int = 6,
        block_size: int = 256,
        dropout: float = 0.2,
    ) -> None:
        """Sets `self.block_size`, `.tok_emb`, `.pos_emb`, `.blocks`, `.ln_f` and `.head`."""
        # BEGIN SOLUTION
        super().__init__()
        self.block_size = block_size
        self.tok_emb = nn.Embedding(vocab_size, n_embd)
        self.pos_emb = nn.Embedding(block_size, n_embd)
        self.blocks = nn.Sequential(
            *(Block(n_embd, n_head, block_size, dropout) for _ in range(n_layer))
        )
        self.ln_f = nn.LayerNorm(n_embd)
        self.head = nn.Linear(n_embd, vocab_size)
        # END SOLUTION

    def forward(self, idx: Tensor, targets: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """idx, targets: (B, T). Returns logits (B, T, vocab_size), and the loss or None."""
        # BEGIN SOLUTION
        if idx.shape[1] > self.block_size:
            raise ValueError(f"Got {idx.shape[1]} tokens, but block_size is {self.block_size}.")
        x = embed(idx, self.tok_emb, self.pos_emb)  # (B, T, n_embd)
        logits = self.head(self.ln_f(self.blocks(x)))  # (B, T, vocab_size)
        return logits, None if targets is None else next_token_loss(logits, targets)
        # END SOLUTION


def count_parameters(model: nn.Module) -> int:
    """How many numbers the parameters of `model` hold, all together."""
    # BEGIN SOLUTION
    return sum(parameter.numel() for parameter in model.parameters())
    # END SOLUTION
