"""Fewer threads while other programs keep some cores busy.

torch's threads wait for each other at every operation. If one of them has to share its core, all
of them stall, and training takes many times as long as it would without that thread.
"""

import sys
import time

import psutil
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

EVERY = 0.5  # seconds
SLACK = 0.3  # of a core, which others may use without costing a thread


def clocks() -> tuple[float, float]:
    """The time, and the processor time that other programs have left over, in seconds."""
    return time.monotonic(), psutil.cpu_times().idle + time.process_time()


class Cores:
    """Call `adjust` at each step. `restore`, or the end of a `with`, gives the threads back."""

    def __init__(self) -> None:
        self.last: tuple[float, float] | None = None
        self.given_up = 0

    def __enter__(self) -> "Cores":
        return self

    def __exit__(self, *_: object) -> None:
        self.restore()

    def adjust(self, *_: object) -> None:
        if self.last and time.monotonic() - self.last[0] < EVERY:
            return
        before, self.last = self.last, clocks()
        if before:
            free = (self.last[1] - before[1]) / (self.last[0] - before[0])
            most = torch.get_num_threads() + self.given_up
            self.give_up(most - min(max(1, int(free + SLACK)), most))

    def restore(self, *_: object) -> None:
        self.give_up(0)
        self.last = None

    def give_up(self, threads: int) -> None:
        if threads != self.given_up:
            torch.set_num_threads(torch.get_num_threads() + self.given_up - threads)
            self.given_up = threads


def share_cores_in_notebooks() -> None:
    """Has every training loop in a notebook do this, the learner's own too, until its cell ends."""
    ipython = sys.modules.get("IPython")
    if shell := ipython and ipython.get_ipython():
        cores = Cores()
        register_optimizer_step_post_hook(cores.adjust)
        shell.events.register("post_run_cell", cores.restore)
