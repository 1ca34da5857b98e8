"""Sampling with a KV cache: each new token costs one position's work, not the whole context's."""

from collections.abc import Iterator

import torch
from torch import Tensor

from solutions.extras.folding import FoldedGPT
from solutions.extras.modern import FastGPT
from solutions.generation import sample_next


@torch.inference_mode()
def stream(
    model: FastGPT | FoldedGPT,
    idx: Tensor,
    max_new_tokens: int,
    temperature: float = 1.0,
    top_k: int | None = None,
) -> Iterator[Tensor]:
    """Yields each new token, (B, 1), from a model in eval mode. idx: (B, T).

    Up to block_size the logits are those of `generate`. Beyond it every position would move and
    spoil the cache, so a full cache is begun again from the last three quarters of the context.
    """
    # BEGIN SOLUTION
    if idx.shape[1] == 0:
        raise ValueError("The prompt is empty: the model needs one token to continue from.")
    kept = model.block_size - model.block_size // 4
    context = unread = idx[:, -model.block_size :]
    caches = model.new_caches()
    for _ in range(max_new_tokens):
        if context.shape[1] > model.block_size:
            context = unread = context[:, -kept:]
            caches = model.new_caches()
        logits, _ = model(unread, caches=caches)
        unread = sample_next(logits[:, -1], temperature, top_k)
        context = torch.cat([context, unread], dim=1)
        yield unread
    # END SOLUTION
