"""Finds, on a CPU, the tensor that would be left behind on a GPU.

torch's `meta` device is no use here: it lets an embedding take CPU indices, and its first
operation costs more than a second of imports.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gptcourse.checks.probes import run

MAY_MIX = {"__getitem__", "__setitem__", "to", "copy_", "new_tensor"}


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


class PretendGPU(TorchFunctionMode):
    """Tracks which tensors would be on the GPU, and notices when they meet one that is not."""

    def __init__(self, moved: list[Tensor]) -> None:
        super().__init__()
        self.moved = set(moved)
        self.mixed = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        given = list(leaves([args, list(kwargs.values())]))
        tensors = [value for value in given if isinstance(value, Tensor)]
        sent = kwargs.get("device") is not None or (
            func.__name__ == "to" and any(isinstance(value, str | torch.device) for value in given)
        )
        if sent or not self.moved.isdisjoint(tensors):
            if func.__name__ not in MAY_MIX and not func.__name__.endswith("_as"):
                self.mixed |= not sent and any(t.dim() and t not in self.moved for t in tensors)
            self.moved.update(value for value in leaves(result) if isinstance(value, Tensor))
        return result


def fails_on_gpu(function: Any, *args: Any) -> bool:
    args = tuple(arg.clone() if isinstance(arg, Tensor) else arg for arg in args)
    moved = [arg for arg in args if isinstance(arg, Tensor)]
    for module in (function, *args):
        if isinstance(module, nn.Module):
            moved += [*module.parameters(), *module.buffers()]
    with PretendGPU(moved) as gpu:
        run(function, *args)
    return gpu.mixed
