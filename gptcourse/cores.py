"""Fewer threads while other programs keep some cores busy.

torch's threads wait for each other at every operation. If one of them has to share its core, all
of them stall, and the work takes many times as long as it would without that thread.
"""

import math
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import psutil
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

Step = TypeVar("Step")

EVERY = 0.5  # seconds
SLACK = 0.3  # of a core, which others may use without costing a thread


def clocks() -> tuple[float, float]:
    """The time, and the processor time that other programs have left over, in seconds."""
    return time.monotonic(), psutil.cpu_times().idle + time.process_time()


class Cores:
    """`adjust` takes as many threads as there were free cores lately. `restore` takes all."""

    def __init__(self) -> None:
        self.last, self.free, self.given_up = clocks(), math.inf, 0

    def adjust(self, *_: object) -> None:
        if time.monotonic() - self.last[0] >= EVERY:
            before, self.last = self.last, clocks()
            self.free = (self.last[1] - before[1]) / (self.last[0] - before[0])
        most = torch.get_num_threads() + self.given_up
        self.give_up(most - max(1, int(min(self.free + SLACK, most))))

    def restore(self, *_: object) -> None:
        self.give_up(0)

    def give_up(self, threads: int) -> None:
        if threads != self.given_up:
            torch.set_num_threads(torch.get_num_threads() + self.given_up - threads)
            self.given_up = threads

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """Adjusts now, and at the end goes back to as many threads as there were."""
        before = self.given_up
        self.adjust()
        try:
            yield
        finally:
            self.give_up(before)

    def shared(self, steps: Iterable[Step]) -> Iterator[Step]:
        """The same steps, adjusting between them."""
        with self.sharing():
            for step in steps:
                yield step
                self.adjust()


cores = Cores()


def share_cores_in_notebooks() -> None:
    """Adjusts as a cell starts, and at each step of any training loop, the learner's own too."""
    ipython = sys.modules.get("IPython")
    if shell := ipython and ipython.get_ipython():
        shell.events.register("pre_run_cell", cores.adjust)
        register_optimizer_step_post_hook(cores.adjust)
        shell.events.register("post_run_cell", cores.restore)
