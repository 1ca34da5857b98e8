"""The processes that `torchrun` starts. Without it the team has one member, and nothing to do."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, distributed

from gptcourse.runs.devices import CPU

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone plans, keeps time, evaluates, prints and writes."""
        return self.rank == 0

    def leaders(self, value: T) -> T:
        """The leader's `value`, in every process."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def share(self, batch: Tensor) -> Tensor:
        """This process's rows. With more processes than rows, some take the same one."""
        return batch[self.rank % len(batch) :: self.size].contiguous()

    def mean(self, value: Tensor) -> float:
        if self.size > 1:
            distributed.all_reduce(value)
        return value.item() / self.size


@contextmanager
def join_team(device: torch.device) -> Iterator[Team]:
    size = int(os.environ.get("WORLD_SIZE", "1")) if distributed.is_available() else 1
    if device.type == "cuda":
        index = int(os.environ["LOCAL_RANK"]) if size > 1 else device.index or 0
        torch.cuda.set_device(device := torch.device("cuda", index))
    if size == 1:
        yield Team(device)
        return
    if device.type != "cuda":
        device = CPU  # gloo can't take the tensors of other GPUs, such as a Mac's
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), size)
        # Python 3.14 can hang if it exits while gloo's thread is still freeing the last tensor.
        distributed.barrier()
    finally:
        distributed.destroy_process_group()
