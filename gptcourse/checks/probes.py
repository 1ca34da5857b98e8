"""Calling an answer, and comparing what comes back with right and known wrong results."""

import dis
import inspect
import itertools
import linecache
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gptcourse.checks.crashes import describe, explain, is_gap, is_learners, their_line
from gptcourse.checks.findings import ATTEMPT, Mistake, advise, blaming, require, sentence

# A diagnosis id, the switches that make a reference function commit the mistake, and a message.
Variant = tuple[str, dict[str, Any], str]


class Endless(BaseException):
    """Stops a loop. It is not an Exception, so that the loop's own `except` lets it through."""


@contextmanager
def line_limit(max_lines: int) -> Iterator[None]:
    """Raises Endless once the learner's code has run that many lines."""
    lines = itertools.count()

    def trace(frame: FrameType, event: str, arg: object) -> Any:
        if event == "call":
            if not is_learners(frame):
                return None
            frame.f_trace_opcodes = jumps_to_itself(frame.f_code)
        if (over := next(lines) - max_lines) > 0:
            # Raised inside a loop's `try`, it could be swallowed, and tracing would be over.
            line = linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0)
            if over > 100 or line.lstrip().startswith(("while", "try")):
                raise Endless
        return trace

    debugger = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(debugger)


@lru_cache(maxsize=64)
def jumps_to_itself(code: CodeType) -> bool:
    """As `while True: pass` does, which therefore never reaches a new line."""
    steps = dis.get_instructions(code)
    return any(step.opcode in dis.hasjrel and step.argval == step.offset for step in steps)


def run(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Runs the learner's code. A crash or an endless loop becomes a Mistake."""
    attempt = ATTEMPT.get()
    moved = attempt.gpu and attempt.gpu.receive(function, args, kwargs)
    try:
        with attempt.gpu or nullcontext(), line_limit(attempt.max_lines):
            result = function(*args, **kwargs)
    except Endless as error:
        lines_seen = ["your code was still running long after it should have finished, here:"]
        lines_seen += [*their_line(error), "What is meant to end that loop, and does it change?"]
        raise Mistake("X-endless", "\n".join(lines_seen)) from None
    except (Exception, SystemExit) as error:
        if is_gap(error) or isinstance(error, Mistake):
            raise
        raise explain(error, written(function, args, kwargs)) from error
    if moved:
        attempt.gpu.look_at(result)
    return result


def call(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Like `run`, but on copies of any tensors, and something must be returned."""
    result = run(function, *(a.clone() if isinstance(a, Tensor) else a for a in args), **kwargs)
    if result is None:
        raise Mistake(
            "X-no-return",
            f"the call {written(function, args, kwargs)} gave back None.\n"
            "Does every path through your code end in `return` and a value? A method that "
            "changes a list in place, such as `.sort()` or `.append()`, itself gives back None.",
        )
    return result


def raised(function: Any, *args: Any) -> BaseException | None:
    """The exception that a call ends in, if any."""
    try:
        run(function, *args)
    except Mistake as mistake:
        return mistake.__cause__ or mistake
    return None


def suggest_seeded(draw: Callable[[], Any]) -> None:
    """Advises against random numbers that torch's seed doesn't govern."""
    with torch.random.fork_rng(devices=[]):
        first = tensor(draw())
    if not torch.equal(first, tensor(draw())):
        advise(
            "X-unseeded",
            "`torch.manual_seed` can't repeat your draws, so seeded cells and training runs will "
            "differ each time. Draw with torch, and not with `random` or NumPy.",
        )


def suggest_guard(diagnosis: str, case: str, function: Any, *args: Any) -> None:
    if not isinstance(raised(function, *args), ValueError | AssertionError):
        advise(diagnosis, f"optional, beyond the task: raise a clear ValueError when {case}.")


@contextmanager
def unless_slow() -> Iterator[None]:
    """For a large input. Gives up on an answer that loops over it in Python, which is no fault."""
    attempt = ATTEMPT.get()
    usual, attempt.max_lines = attempt.max_lines, 200
    try:
        yield
    except Mistake as mistake:
        if mistake.diagnosis != "X-endless":
            raise
    finally:
        attempt.max_lines = usual


def written(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
    shown = [*map(describe, args), *(f"{key}={describe(value)}" for key, value in kwargs.items())]
    name = getattr(function, "__name__", f"{type(function).__name__}.forward")
    return f"{name}({', '.join(shown)})"


def tensor(result: Any, shape: Sequence[int] | None = None, axes: str = "") -> Tensor:
    """`result`, once it is known to be a tensor of this shape. `axes` names them: "(B, T)"."""
    require(
        isinstance(result, Tensor),
        "X-type",
        f"the result should be one tensor, but it is of type {type(result).__name__}.\n"
        f"{type_pointer(result)}",
    )
    if shape is not None and result.shape != tuple(shape):
        raise Mistake(
            "X-shape",
            f"the result has shape {tuple(result.shape)}, but it should be {axes}, here "
            f"{tuple(shape)}.\n{shape_pointer(result.shape, shape, axes)}",
        )
    return result


def type_pointer(result: Any) -> str:
    if inspect.isgenerator(result):
        return "A `yield` makes a function a generator. Use `return` once, with the whole result."
    if inspect.isroutine(result):
        return "That is a method, which has not been called. Are its parentheses missing?"
    if isinstance(result, tuple):
        return "Is there a comma in the `return` line, or a call that gives back a pair?"
    if isinstance(result, list) and result and isinstance(result[0], Tensor):
        return "A list of tensors becomes one with `torch.stack` or `torch.cat`."
    return "Compare what you return with the docstring."


def shape_pointer(yours: Sequence[int], shape: Sequence[int], axes: str) -> str:
    names = axes.strip("(,)").split(", ")
    if len(names) != len(shape) or "..." in names:
        names = [f"axis {axis}" for axis in range(len(shape))]
    if [n for n in yours if n != 1] == [n for n in shape if n != 1] and len(yours) != len(shape):
        return "Only an axis of length 1 differs. Look at `keepdim`, and at any `squeeze`."
    if len(yours) == len(shape):
        wrong = [axis for axis, n in enumerate(shape) if yours[axis] != n]
        if sorted(yours) == sorted(shape):
            swapped = " and ".join(names[axis] for axis in wrong)
            return f"Two or more axes are swapped: {swapped}. Check `stack`'s `dim`, or any `.mT`."
        if len(wrong) == 1 and shape.count(yours[wrong[0]]) == 1:
            return (
                f"{names[shape.index(yours[wrong[0]])]} seems to be taken for {names[wrong[0]]}. "
                "Check which entry of `.shape` you read; `len` gives the first."
            )
    return "Print `.shape` after each line to find where the two part ways."


def pair(result: Any, names: str) -> tuple[Any, Any]:
    require(
        isinstance(result, tuple | list) and len(result) == 2,
        "X-pair",
        f"it should always return the two values {names}, but it returned {describe(result)}.",
    )
    return result[0], result[1]


def number(result: Any) -> float:
    one = isinstance(result, Tensor | np.ndarray) and result.reshape(-1).shape[0] == 1
    require(
        one or isinstance(result, int | float | np.number),
        "X-type",
        f"the result should be one number, but it is {describe(result)}.\n{type_pointer(result)}",
    )
    return float(result.item() if one else result)


def close(a: Any, b: Any, tolerance: float = 2e-4) -> bool:
    a, b = torch.as_tensor(a).double(), torch.as_tensor(b).double()
    return a.shape == b.shape and torch.allclose(a, b, tolerance, tolerance, equal_nan=True)


def row(values: Tensor) -> str:
    return "  ".join(f"{value:.3g}" for value in values.flatten()[:8].tolist())


def contrast(yours: Tensor, expected: Tensor) -> str:
    """The first row on which two tensors differ."""
    if yours.shape != expected.shape:
        return f"Your shape: {tuple(yours.shape)}. Expected: {tuple(expected.shape)}."
    places = itertools.product(*map(range, expected.shape[:-1]))
    place = next((p for p in places if not close(yours[p], expected[p])), ())
    at = f", row {list(place)}" if place else ""
    return f"Yours{at}:    {row(yours[place])}\nExpected{at}: {row(expected[place])}"


def diagnose(
    yours: Any,
    reference: Callable[..., Any],
    variants: Sequence[Variant],
    otherwise: str,
    evidence: str | None = None,
    same: Callable[[Any, Any], bool] = close,
    properties: Callable[[], None] = lambda: None,
) -> None:
    """Returns if `yours` is what `reference()` gives. If not, names the mistake.

    That is the first variant, or pair of variants, whose switches make the reference give
    `yours`. Failing that it is whatever `properties` raises, and last of all `otherwise`.
    """
    expected = reference()
    if same(yours, expected):
        return
    if evidence is None:
        evidence = contrast(torch.as_tensor(yours), torch.as_tensor(expected))
    for diagnosis, switches, message in variants:
        if same(yours, reference(**switches)):
            seen, _, pointer = message.partition("\n")
            raise Mistake(diagnosis, "\n".join(filter(None, [seen, evidence, pointer])))
    # A NaN hides whatever else went wrong, so it cannot show two mistakes.
    if not torch.as_tensor(yours).isnan().all():
        for (diagnosis, one, first), (_, two, second) in itertools.combinations(variants, 2):
            if not one.keys() & two.keys() and same(yours, reference(**one, **two)):
                lines = [first, f"There is a second mistake. {sentence(second)}", evidence]
                raise Mistake(diagnosis, "\n".join(filter(None, lines)))
    properties()
    raise Mistake("X-values", f"{relation(yours, expected)}\n{evidence}\n{otherwise}")


def relation(yours: Any, expected: Any) -> str:
    a, b = (torch.as_tensor(each).double().flatten() for each in (yours, expected))
    if a.shape == b.shape and len(a) > 1:
        if close(a, (factor := a @ b / (b @ b)) * b) and factor.isfinite():
            return f"every value is {factor:.3g} times what it should be."
        if close(a, b + (shift := (a - b).mean())) and shift.isfinite():
            return f"every value is off by {shift:.3g}."
        if close(a.sort().values, b.sort().values):
            return "the values are right, but in the wrong places."
    return "the values are wrong, in a way that matches no common mistake."


def keeps_input(function: Any, x: Tensor, *args: Any, diagnosis: str = "X-changes-input") -> None:
    given = x.clone()
    run(function, given, *args)
    require(
        close(given, x),
        diagnosis,
        "it overwrites the tensor that it is given, which the caller may still need: `+=`, `/=`, "
        "`x[...] = ` and methods that end in `_` all do that. Make a new tensor instead.",
    )


def gradients(total: Tensor, inputs: list[Tensor], **options: Any) -> Any:
    def backward() -> Any:
        return torch.autograd.grad(total, inputs, **options)

    with blaming("X-backward", "the values are right, but the backward pass fails."):
        return run(backward)


def same_gradients(yours: Tensor, expected: Tensor, sources: dict[str, Tensor]) -> None:
    """Both results send the same gradient back to each of the named tensors."""
    cut = "`.detach()`, `.data`, `.item()`, `torch.tensor(...)` and `no_grad` all cut the chain."
    require(
        yours.requires_grad,
        "X-detached",
        f"the values are right, but no gradient flows back through them.\n{cut}",
    )
    direction, inputs = torch.randn(expected.shape), list(sources.values())
    got = gradients((yours * direction).sum(), inputs, materialize_grads=True)
    wanted = torch.autograd.grad((expected * direction).sum(), inputs, materialize_grads=True)
    for name, a, b in zip(sources, got, wanted, strict=True):
        require(
            a.isfinite().all(),
            "X-backward",
            f"the values are right, but the gradient of {name} is NaN.\n"
            "Is something multiplied by an infinity, or divided by 0, before it is masked?",
        )
        require(
            close(a, b, 1e-2 * max(1.0, b.abs().max().item())),
            "X-detached",
            f"the values are right, but {name} gets the wrong gradient, or none.\n{cut}",
        )


def other_sizes(sizes: str) -> Any:
    """For a second probe, after the first has passed."""
    return blaming(
        "X-sizes",
        f"it is right for some sizes, but not with {sizes}. Is a size written as a number, or does "
        "a bare `squeeze()` drop an axis of length 1?",
    )


def other_axes(axes: str) -> Any:
    return blaming(
        "X-leading-axes",
        f"it is right for three axes, but not for {axes}. The `...` in the docstring "
        "stands for any number of axes, so count axes from the end: -1, -2.",
    )
