"""The speedrun's stopwatch: every entry gets the same seconds, batches and evaluation."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from gptcourse.cores import cores
from gptcourse.errors import CourseError
from gptcourse.runs import validation_loss
from gptcourse.settings import quick
from gptcourse.views.race import plot_race
from solutions.batching import get_batch

BATCH_SIZE = 16
Optimise = Callable[[Any], Sequence[Optimizer]]


class Result(NamedTuple):
    steps: int
    seconds: list[float]
    losses: list[float]


@contextmanager
def one_thread() -> Iterator[None]:
    """On one thread, `time.thread_time` counts all of the work and none of the waiting."""
    cores.restore()  # or it might give a thread back in the middle of the race
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Race:
    def __init__(self, train_data: Tensor, val_data: Tensor, seconds: float) -> None:
        if seconds <= 0:
            raise CourseError(f"A race needs more than 0 seconds, not {seconds}.")
        self.train_data, self.val_data = train_data, val_data
        self.seconds = min(seconds, 0.2) if quick() else seconds
        self.evaluations, self.sample = (2, 1000) if quick() else (6, 16_000)
        self.results: dict[str, Result] = {}
        self.noise = 0.0

    @one_thread()
    def train(self, make: Callable[[], nn.Module], optimise: Optimise, seed: int) -> Result:
        """The rate rises over 20 steps, holds, and falls to 0 as the time runs out."""
        torch.manual_seed(seed)
        model: Any = make().train()
        optimizers = optimise(model)
        rates = [(group, group["lr"]) for each in optimizers for group in each.param_groups]
        torch.manual_seed(seed)  # the same batches, whatever the model's weights drew
        steps, spent, seconds, losses = 0, 0.0, [], []
        for part in range(1, self.evaluations + 1):
            started = time.thread_time() - spent
            while spent < self.seconds * part / self.evaluations:
                steps += 1
                for group, full in rates:
                    group["lr"] = full * min(steps / 20, 1, (1 - spent / self.seconds) / 0.6)
                _, loss = model(*get_batch(self.train_data, model.block_size, BATCH_SIZE))
                model.zero_grad()
                loss.backward()
                for optimizer in optimizers:
                    optimizer.step()
                spent = time.thread_time() - started
            seconds.append(spent)
            losses.append(validation_loss(model, self.val_data, at_most=self.sample))
        return Result(steps, seconds, losses)

    def start(self, name: str, make: Callable[[], nn.Module], optimise: Optimise) -> None:
        """The first entry, with three seeds. The noise is the gap from best to worst."""
        results = [self.train(make, optimise, seed) for seed in range(3)]
        finals = [result.losses[-1] for result in results]
        self.results, self.noise = {name: results[0]}, max(finals) - min(finals)
        for seed, result in enumerate(results):
            print(f"{name}, seed {seed}: {result.steps:,} steps, loss {result.losses[-1]:.3f}")
        print(f"noise: {self.noise:.3f}")

    def run(self, name: str, make: Callable[[], nn.Module], optimise: Optimise) -> None:
        """Another entry, compared with the one before it. A name that is used again is replaced."""
        self.results[name] = self.train(make, optimise, seed=0)
        names = list(self.results)
        shown = names[max(0, names.index(name) - 1) : names.index(name) + 1]
        for each in shown:
            steps, _, losses = self.results[each]
            print(f"{each:<22}{steps:>6,} steps   loss {losses[-1]:.3f}")
        gain = self.results[shown[0]].losses[-1] - self.results[name].losses[-1]
        size = "within" if abs(gain) <= self.noise else "more than"
        print(f"{'better' if gain > 0 else 'worse'} by {abs(gain):.3f}, which is {size} the noise")

    def plot(self) -> None:
        plot_race({name: (each.seconds, each.losses) for name, each in self.results.items()})
