"""A classic GPT's weights, loaded into the batched attention so that it can use a cache."""

from typing import cast

import torch
from torch import Tensor, nn

from solutions.batching import next_token_loss
from solutions.block import Block, MultiHead
from solutions.extras.batched import BatchedAttention, KVCache
from solutions.model import GPT


def fold_heads(sa: MultiHead) -> BatchedAttention:
    """The same function as `sa` in eval mode: all its queries, then keys, then values, stacked."""
    # BEGIN SOLUTION
    layers = [getattr(head, name) for name in ("query", "key", "value") for head in sa.heads]
    biased = layers[0].bias is not None
    folded = BatchedAttention(sa.proj.out_features, len(sa.heads), qkv_bias=biased)
    folded.qkv.weight = nn.Parameter(torch.cat([layer.weight for layer in layers]))
    if biased:
        folded.qkv.bias = nn.Parameter(torch.cat([layer.bias for layer in layers]))
    folded.proj = sa.proj
    return folded
    # END SOLUTION


class FoldedBlock(nn.Module):
    """`block` with its heads folded, and a cache to pass on to them."""

    def __init__(self, block: Block) -> None:
        """Sets `self.sa`, folded, and shares the block's `.ln1`, `.ln2` and `.ff`."""
        # BEGIN SOLUTION
        super().__init__()
        self.ln1, self.sa = block.ln1, fold_heads(block.sa)
        self.ln2, self.ff = block.ln2, block.ff
        # END SOLUTION

    def forward(self, x: Tensor, cache: KVCache | None = None) -> Tensor:
        """x: (B, T, n_embd), the positions after those in `cache`. Returns (B, T, n_embd)."""
        # BEGIN SOLUTION
        x = x + self.sa(self.ln1(x), cache)
        return x + self.ff(self.ln2(x))
        # END SOLUTION


class FoldedGPT(nn.Module):
    """`model` with each block's heads folded. All its other layers are shared, not copied."""

    def __init__(self, model: GPT) -> None:
        """Sets `self.block_size`, `.tok_emb`, `.pos_emb`, `.blocks`, `.ln_f` and `.head`."""
        # BEGIN SOLUTION
        super().__init__()
        self.block_size = model.block_size
        self.tok_emb, self.pos_emb = model.tok_emb, model.pos_emb
        self.blocks = nn.ModuleList(FoldedBlock(cast(Block, block)) for block in model.blocks)
        self.ln_f, self.head = model.ln_f, model.head
        # END SOLUTION

    def new_caches(self) -> list[KVCache]:
        """One empty cache for each block."""
        # BEGIN SOLUTION
        return [KVCache(self.block_size) for _ in self.blocks]
        # END SOLUTION

    def forward(
        self, idx: Tensor, targets: Tensor | None = None, caches: list[KVCache] | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """As `GPT`. With caches, idx holds only the tokens that they have not seen."""
        # BEGIN SOLUTION
        start = caches[0].length if caches else 0
        positions = torch.arange(start, start + idx.shape[1], device=idx.device)
        x = self.tok_emb(idx) + self.pos_emb(positions)
        for i, block in enumerate(self.blocks):
            x = block(x, caches[i] if caches else None)
        logits = self.head(self.ln_f(x))
        return logits, None if targets is None else next_token_loss(logits, targets)
        # END SOLUTION
