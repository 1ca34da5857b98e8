"""What rounded weights cost a model, beside its logits in float32."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from benchmarks.rows import verdict

MOST = 0.01  # nats


def token_by_token(model: Any, idx: Tensor) -> Tensor:
    """The logits for idx, (1, T), as a sampler gets them: only a lone token meets 8-bit weights."""
    caches = model.new_caches()
    return torch.cat([model(one, caches=caches)[0] for one in idx.split(1, dim=1)], dim=1)


def cost(logits: Tensor, exact: Tensor, targets: Tensor) -> list[float]:
    """The rise in the loss and the KL divergence, in nats a token, and the agreement."""
    rise = cross_entropy(logits, targets) - cross_entropy(exact, targets)
    divergence = cross_entropy(logits, exact.softmax(-1)) - cross_entropy(exact, exact.softmax(-1))
    same = (logits.argmax(-1) == exact.argmax(-1)).float().mean()
    return [rise.item(), divergence.item(), same.item()]


def describe(rise: float, divergence: float, same: float) -> str:
    return f"loss {rise:+.4f} nats, KL {divergence:.5f}, same likeliest token {same:.1%}"


def judged(figures: list[float]) -> str:
    return describe(*figures) + verdict(max(figures[:2]) <= MOST, f"{MOST} nats")
