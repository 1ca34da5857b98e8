"""The one tuning loop, behind both the lesson and `gptcourse tune`."""

import copy
import math
import random
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gptcourse.assistant.batches import Packed, PackedAttention, random_batches
from gptcourse.assistant.examples import Example
from gptcourse.cores import cores
from gptcourse.errors import CourseError
from gptcourse.runs.devices import has_bf16, keep_freed_memory
from solutions.extras.tuning import IGNORE, answer_loss

Loss = Callable[[Tensor, nn.Linear, Tensor], Tensor]

LEARNING_RATE = 1e-3
B_RATE = 3e-3  # an adapter's B starts at zero, so it has further to go
WARM_UP = 5  # steps


class Step(NamedTuple):
    loss: float
    seen: int  # examples so far
    progress: float  # from 0 to 1, through the passes or the seconds: whichever end first


def passes_for(examples: int) -> int:
    """Three, as more would mostly memorise. A small set gets more, to make enough steps."""
    return min(max(math.ceil(1200 / examples), 3), 15)


def tuning_steps(
    model: Any, examples: list[Example], passes: int, seconds: float, loss: Loss = answer_loss
) -> Iterator[Step]:
    """Trains the parameters that aren't frozen. The rate falls to 0 by the time that it ends."""
    if not (learning := [each for each in model.parameters() if each.requires_grad]):
        raise CourseError("Every parameter of this model is frozen. Add the adapters first.")
    Bs = {each for name, each in model.named_parameters() if name.endswith(".B")}
    groups = [
        {"params": [each for each in learning if each not in Bs], "peak": LEARNING_RATE},
        {"params": [each for each in learning if each in Bs], "peak": B_RATE},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.0, fused=True)
    rng = random.Random(0)
    batches = [batch for _ in range(passes) for batch in random_batches(examples, rng)]
    keep_freed_memory()
    packed_loss = PackedLoss(model, loss)
    started, seen, progress = perf_counter(), 0, 0.0
    for number, batch in enumerate(cores.shared(batches), start=1):
        batch_loss = packed_loss(batch)
        optimizer.zero_grad()
        batch_loss.backward()
        if not math.isfinite(nn.utils.clip_grad_norm_(learning, 1.0)):
            raise CourseError(f"The gradients are not finite at step {number}.")
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * min(number / WARM_UP, 1) * (1 - progress)
        optimizer.step()
        seen += len(batch)
        progress = min(max(number / len(batches), (perf_counter() - started) / seconds), 1)
        yield Step(batch_loss.item(), seen, progress)
        if progress == 1:
            return


@torch.no_grad()
def mean_loss(model: Any, examples: list[Example]) -> float:
    """The cross-entropy in nats for each target that counts, over all these examples."""
    packed_loss, total, count = PackedLoss(model, answer_loss), 0.0, 0
    for batch in cores.shared(random_batches(examples, random.Random(0))):
        counted = sum(target != IGNORE for _, y in batch for target in y)
        total += counted * packed_loss(batch).item()
        count += counted
    return total / count


class PackedLoss:
    """A batch's loss, from a twin of `model` that reads packed batches and shares what can learn.

    Where bfloat16 is faster, the twin holds frozen weights in it, so no step casts them again.
    """

    def __init__(self, model: Any, loss: Loss) -> None:
        self.loss, self.device = loss, model.head.weight.device
        quick = has_bf16(self.device)
        self.autocast = torch.autocast(
            self.device.type if quick else "cpu", torch.bfloat16, enabled=quick
        )
        weights = {
            id(each): each.bfloat16() if quick and not each.requires_grad else each
            for each in model.parameters()
        }
        self.twin = copy.deepcopy(model, memo=weights)
        for block in self.twin.blocks:
            block.sa = PackedAttention(block.sa)

    def __call__(self, batch: list[Example]) -> Tensor:
        packed = Packed(batch, self.device)
        with self.autocast:
            hidden = self.twin.hidden(packed.idx[None], [packed] * len(self.twin.blocks))
            return self.loss(hidden, self.twin.head, packed.targets[None])
