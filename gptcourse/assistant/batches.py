"""Batches that waste little work: no padding, and a common start is computed once."""

import random
from typing import Any

import torch
from torch import Tensor, nn

from gptcourse.assistant.examples import LONGEST, Example
from gptcourse.runs.kernels import attend_by_products
from solutions.extras.batched import attend, join_heads, split_heads
from solutions.extras.llama import share_heads
from solutions.extras.modern import rotate
from solutions.extras.tuning import IGNORE

BATCH_SIZE = 8
ROUND_TO = 8  # tokens. A CPU compiles its products anew for each length that it meets


def random_batches(examples: list[Example], rng: random.Random) -> list[list[Example]]:
    """Each example once, in batches that take no more memory than the longest example may."""
    batches: list[list[Example]] = []
    for example in rng.sample(examples, len(examples)):
        if batches and fits([*batches[-1], example]):
            batches[-1].append(example)
        else:
            batches.append([example])
    return batches


def fits(batch: list[Example]) -> bool:
    lengths = [len(x) for x, _ in batch]
    scores = len(batch) * max(lengths) ** 2  # in each head of attention
    return len(batch) <= BATCH_SIZE and sum(lengths) <= LONGEST and scores <= LONGEST**2


class Packed:
    """A batch as one row, with no padding between examples. What they start with is there once.

    Every layer but attention treats each token alone, so only attention needs the examples apart.
    It gets this object in the place of its cache.
    """

    length = 0  # as a cache, it holds no earlier positions

    def __init__(self, batch: list[Example], device: torch.device) -> None:
        self.T = max(len(x) for x, _ in batch)
        row: list[tuple[int, int, int]] = []  # each token, its target, and its first cell in `grid`
        grid: list[int] = []  # (B * T,): the place in `row` of each token of each example
        known: dict[tuple[int, int, int], int] = {}
        for number, (x, y) in enumerate(batch):
            place = -1
            for token, target in zip(x, y, strict=True):
                # The same token after the same start is shared, unless its target has to count.
                place = known.setdefault(
                    (place, token, -1 if target == IGNORE else number), len(row)
                )
                if place == len(row):
                    row.append((token, target, len(grid)))
                grid.append(place)
            grid += [place] * (self.T - len(x))
        row += [(0, IGNORE, 0)] * (-len(row) % ROUND_TO)
        self.idx, self.targets, self.cells = torch.tensor(row, device=device).T.contiguous()
        self.grid = torch.tensor(grid, device=device)

    def unpack(self, x: Tensor) -> Tensor:
        """(1, N, C) to (B, T, C). A short example is filled up with its last token."""
        return x.squeeze(0).index_select(0, self.grid).unflatten(0, (-1, self.T))

    def pack(self, x: Tensor) -> Tensor:
        """(B, T, C) to (1, N, C)."""
        return x.flatten(0, 1).index_select(0, self.cells)[None]


class PackedAttention(nn.Module):
    """`sa`, for a packed batch: it projects the one row, and attends within each example."""

    def __init__(self, sa: Any) -> None:
        super().__init__()
        self.sa = sa

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, batch: Packed) -> Tensor:
        sa = self.sa
        qkv = batch.unpack(torch.cat([sa.query(x), sa.key(x), sa.value(x)], dim=-1))
        heads = split_heads(qkv, sa.n_head + 2 * sa.n_kv_head)
        qk, v = heads.split([sa.n_head + sa.n_kv_head, sa.n_kv_head], dim=1)
        q, k = rotate(qk, cos[: batch.T], sin[: batch.T]).split([sa.n_head, sa.n_kv_head], dim=1)
        mix = attend_by_products if q.is_cpu and q.dtype == torch.bfloat16 else attend
        mixed = mix(q, share_heads(k, sa.n_head), share_heads(v, sa.n_head))
        return sa.proj(batch.pack(join_heads(mixed)))
