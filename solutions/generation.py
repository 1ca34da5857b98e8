"""Stage 7: writing text, one token at a time."""

import math

import torch
from torch import Tensor

from solutions.model import GPT


def keep_top_k(logits: Tensor, top_k: int) -> Tensor:
    """A copy of `logits` in which all but the `top_k` largest of each row are -inf.

    logits: (B, vocab_size). A `top_k` above vocab_size keeps everything.
    """
    # BEGIN SOLUTION
    if top_k < 1:
        raise ValueError(f"top_k must be at least 1, not {top_k}.")
    best = logits.topk(min(top_k, logits.shape[-1]))  # values and indices, (B, k)
    return torch.full_like(logits, -math.inf).scatter(-1, best.indices, best.values)
    # END SOLUTION


def sample_next(logits: Tensor, temperature: float = 1.0, top_k: int | None = None) -> Tensor:
    """Draws one token id for each row. Temperature 0 takes the likeliest token.

    logits: (B, vocab_size). Returns (B, 1).
    """
    # BEGIN SOLUTION
    if temperature < 0:
        raise ValueError(f"temperature must be 0 or more, not {temperature}.")
    if top_k is not None:
        logits = keep_top_k(logits, top_k)
    if temperature == 0:
        return logits.argmax(dim=-1, keepdim=True)
    probs = (logits / temperature).softmax(dim=-1)  # (B, vocab_size)
    return torch.multinomial(probs, num_samples=1)
    # END SOLUTION


def generate(
    model: GPT,
    idx: Tensor,
    max_new_tokens: int,
    temperature: float = 1.0,
    top_k: int | None = None,
) -> Tensor:
    """Continues each row of `idx`, with dropout and gradients off.

    idx: (B, T). Returns (B, T + max_new_tokens). Leaves the model in the mode in which it found it.
    """
    # BEGIN SOLUTION
    if idx.shape[1] == 0:
        raise ValueError("The prompt is empty: the model needs one token to continue from.")
    was_training = model.training
    model.eval()
    with torch.no_grad():
        for _ in range(max_new_tokens):
            logits, _ = model(idx[:, -model.block_size :])  # (B, T, vocab_size)
            next_id = sample_next(logits[:, -1], temperature, top_k)  # (B, 1)
            idx = torch.cat([idx, next_id], dim=1)
    model.train(was_training)
    return idx
    # END SOLUTION
