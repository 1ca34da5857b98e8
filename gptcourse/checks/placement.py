"""Runs an answer as if its inputs and its model were on a GPU, and notes what stays behind."""

import inspect
import linecache
import sys
import traceback
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn

from gptcourse.checks.crashes import is_learners
from gptcourse.checks.devices import StandIn, tensors_in
from gptcourse.checks.findings import ATTEMPT, Mistake, advise, require
from gptcourse.work.origin import home_of, reached_from

REMEDY = (
    "Make a tensor where its input is: for an input called x, with `device=x.device`. A device "
    "that is named or stored doesn't follow the model. A tensor that is made in `__init__` follows "
    "it only as an nn.Parameter, or through `self.register_buffer(name, tensor)`."
)


def movable(value: Any, seen: set[int]) -> Iterator[Tensor]:
    """What a caller would have moved. `model.to` leaves a learner's plain attributes behind."""
    if isinstance(value, Tensor):
        yield value
        return
    if id(value) in seen:
        return
    seen.add(id(value))
    inside: Any = ()
    if isinstance(value, list | tuple | dict):
        inside = value.values() if isinstance(value, dict) else value
    elif isinstance(value, partial):
        inside = value.func, value.args, value.keywords
    elif isinstance(value, MethodType):
        inside = [value.__self__]
    elif home_of(value).startswith(("gptcourse.", "solutions.")) and not inspect.isclass(value):
        closed = isinstance(value, FunctionType) and inspect.getclosurevars(value).nonlocals
        inside = (closed or getattr(value, "__dict__", {})).values()
    elif isinstance(value, nn.Module):
        inside = value._parameters, value._buffers, value._modules
    for item in inside:
        if not isinstance(item, int | float | str):
            yield from movable(item, seen)


def called_by_a_check() -> bool:
    """Whether the present torch call comes from one of the checks' own models."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        home = frame.f_globals.get("__name__", "")
        if home.partition(".")[0] != "torch" and home not in (__name__, StandIn.__module__):
            return home.startswith("gptcourse.")
    return False


class PretendGPU(StandIn):
    """Lets the answer go on after a fault, so that wrong values are reported first."""

    def __init__(self) -> None:
        # Two names that torch accepts anywhere, and that differ from any that a learner writes.
        super().__init__("cpu:1")
        self.host = torch.device("cpu:0")
        self.fault: Mistake | None = None
        self.advice: dict[str, str] = {}
        self.called: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.called.add(func.__name__)
        return super().__torch_function__(func, types, args, kwargs)

    def report(self, answer: Any) -> None:
        _, names = reached_from(answer)
        # Tensors can't be followed through torch's transforms, and this device's type is "cpu".
        if names & {"vmap", "jit", "compile"} or names >= {"device", "type"}:
            return
        if self.fault:
            raise self.fault
        for diagnosis, message in self.advice.items():
            advise(diagnosis, message)

    def receive(self, *inputs: Any) -> bool:
        """Moves a call's inputs here. Returns whether any of them holds a tensor."""
        found = list(movable(inputs, set()))
        for tensor in found:
            self.take(tensor)
        return bool(found)

    def look_at(self, result: Any, needed_here: bool = False) -> None:
        for tensor in (t for t in tensors_in(result) if t.dim() and not self.holds(t)):
            if needed_here or tensor.requires_grad:
                self.note("its result would be left on the CPU, where the model can't use it.")
            else:
                self.advise_cpu_only("its result is on the CPU wherever its input is")

    def note(self, what: str) -> None:
        message = f"the values are right, but it would crash on a GPU: {what}\n{REMEDY}"
        self.fault = self.fault or Mistake("X-device", message)

    def refuse_meeting(self) -> None:
        if not self.fault:
            stack = traceback.walk_stack(sys._getframe())
            lines = (linecache.getline(f.f_code.co_filename, n) for f, n in stack if is_learners(f))
            where = f"\n  {line}" if (line := next(lines, "").strip()) else ""
            self.note(f"a tensor that stays on the CPU meets one that has moved.{where}")

    def refuse_numpy(self) -> None:
        self.advise_cpu_only("NumPy can't read a tensor that is on a GPU")

    def advise_cpu_only(self, why: str) -> None:
        self.advice["X-cpu-only"] = f"this can't be used on a GPU, because {why}."

    def ends_up_here(self, asked: torch.device | None, sent: Tensor | None) -> bool:
        if asked is None:
            return called_by_a_check()
        if asked in (self.device, self.host) or called_by_a_check():
            return asked != self.host
        if sent is None or sent.dim():
            self.advice["X-own-device"] = (
                "it names a device of its own. Later cells read that as the CPU, so that it works "
                "there, but then can't train on a GPU. Leave the moving to the caller."
            )
        # A finished batch or layer: whoever wrote that means the model to be there too.
        if sent is not None and (sent.dtype == torch.long or isinstance(sent, nn.Parameter)):
            return self.holds(sent)
        return False


def goes_into_the_model(result: Any) -> Any:
    """`result`, which later meets the model's tensors, and so must be where the inputs were."""
    if gpu := ATTEMPT.get().gpu:
        gpu.look_at(result, needed_here=True)
    return result


def forbid(*functions: str, instead: str) -> None:
    """Fails if the answer has called one of these torch functions."""
    used = sorted(ATTEMPT.get().gpu.called.intersection(functions))
    require(
        not used,
        "X-built-in",
        f"torch's own `{''.join(used[:1])}` does the work, which the task rules out.\n{instead}",
    )
