"""Explains an exception from a learner's code: their line, its tensors, and what it means."""

import dis
import inspect
import linecache
import re
import reprlib
import traceback
from types import FrameType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from gptcourse.catalog import exercises
from gptcourse.checks.findings import ATTEMPT, Mistake, sentence
from gptcourse.checks.meanings import MEANINGS, MEANINGS_BY_LINE
from gptcourse.work.modules import reference
from gptcourse.work.origin import exercise_of


def is_gap(error: BaseException) -> bool:
    """Whether a stub's own line raised this. torch raises the same type for real mistakes."""
    if type(error) is not NotImplementedError or error.__traceback__ is None:
        return False
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    in_torch = frame.f_globals.get("__name__", "").partition(".")[0] == "torch"
    return not in_torch and not error.args  # what torch's compiled code raises has a message


def is_learners(frame: FrameType) -> bool:
    return any(frame.f_globals is function.__globals__ for function in ATTEMPT.get().functions)


def describe(value: object) -> str:
    if isinstance(value, Tensor):
        kind = "" if value.dtype == torch.float32 else f" {str(value.dtype).removeprefix('torch.')}"
        return f"{tuple(value.shape)}{kind} tensor"
    if isinstance(value, nn.Module) and not list(value.children()):
        return repr(value)
    if isinstance(value, list | tuple) and value and isinstance(value[0], Tensor):
        return f"{type(value).__name__} of {len(value)}, starting with a {describe(value[0])}"
    if value is None or isinstance(value, int | float | str | list | tuple | dict | set):
        return reprlib.repr(value)
    # A check's spy goes by the name of what it stands in for.
    return next(c for c in type(value).__mro__ if "gptcourse.checks" not in c.__module__).__name__


def their_line(error: BaseException) -> list[str]:
    """The deepest line of the learner's own that led to `error`, and the values that it names."""
    others = exercises().keys() - {ATTEMPT.get().name}
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    own = [
        (frame, place)
        for frame, place in zip(frames, traceback.extract_tb(error.__traceback__), strict=False)
        if is_learners(frame) and frame.f_code.co_qualname.split(".")[0] not in others
    ]
    if not own:
        return []
    frame, place = own[-1]
    first = place.lineno or 0
    rows = range(first, (place.end_lineno or first) + 1)
    code = " ".join(linecache.getline(place.filename, row).strip() for row in rows).strip()
    if (head := linecache.getline(place.filename, first).strip()).endswith(":"):
        code = head  # and not the whole body of an `if` or a loop
    values = {}
    for name in re.findall(r"(?<![\w.])(?:self\.)?[A-Za-z_]\w*", code.partition("#")[0]):
        if name.startswith("self."):
            value = getattr(frame.f_locals.get("self"), name[5:], None)
        else:
            value = frame.f_locals.get(name)
        if name not in ("self", "_") and value is not None and not inspect.isroutine(value):
            values[name] = f"{name}: {describe(value)}"
    return [f"  {line}" for line in (code, ";  ".join(values.values())) if line]


def source_of(name: str, functions: list[FunctionType]) -> str:
    """Where an answer should get a name that it reads and has not set."""
    for init in (function.__code__ for function in functions if function.__name__ == "__init__"):
        kept = (step.argval for step in dis.get_instructions(init) if step.opname == "STORE_ATTR")
        if name in kept:
            return f"`__init__` keeps it as `self.{name}`. Read it with the `self.` every time."
        if name in (*init.co_varnames, *init.co_cellvars):
            return (
                f"`__init__` has it. Keep it there as `self.{name}`, and read it with the `self.` "
                "every time."
            )
    return (
        f"Is the line that computes or imports `{name}` missing, or the name misspelt? Sizes and "
        "data must come from the arguments, or from their shapes."
    )


def about_a_name(error: BaseException) -> tuple[str, str] | None:
    if type(error) is not NameError or not error.name:
        return None
    source = source_of(error.name, ATTEMPT.get().functions)
    return "X-name", f"`{error.name}` is not an argument, a local variable or an import. {source}"


def about_an_exercise(error: BaseException) -> tuple[str, str] | None:
    """A crash in the use of an earlier exercise, for which the reference stands in."""
    others = {n for n in exercises() if n != ATTEMPT.get().name}
    if isinstance(error, AttributeError) and (owner := exercise_of(type(error.obj))) in others:
        return "X-attribute", (
            f"This {owner} is the course's, so that one mistake fails one check. Use only the "
            f"names that the task of {owner} lists: `{error.name}` is not among them."
        )
    called = re.match(r"(\w+)(\.__init__)?\(\) (missing|takes|got)", str(error))
    if isinstance(error, TypeError) and called and called[1] in others:
        return "X-arguments", f"In this course {takes(called[1])}. Pass them in that order."
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    given: dict[str, Any] = {}
    for frame in (frame for frame in frames if frame.f_code.co_name == "__init__"):
        values = inspect.getargvalues(frame)
        arguments = {name: values.locals.get(name) for name in values.args}
        if (part := frame.f_code.co_qualname.partition(".")[0]) in others:
            return not_passed_on(given, arguments, part)
        given = given or arguments
    return None


def takes(exercise: str) -> str:
    return f"{exercise} takes ({', '.join(inspect.signature(reference(exercise)).parameters)})"


def not_passed_on(given: dict[str, Any], got: dict[str, Any], part: str) -> tuple[str, str] | None:
    """The constructor arguments that reached a part with another value than they were given."""
    numbers = {name: value for name, value in given.items() if isinstance(value, int | float)}
    if not (wrong := [name for name, value in numbers.items() if got.get(name, value) != value]):
        return None
    before, after = (" and ".join(f"{n}={values[n]}" for n in wrong) for values in (given, got))
    seen = f"it was given {before}, but its {part} gets {after}."
    order = f" {takes(part)}." if part in exercises() else ""
    if len(wrong) == 2 and [given[name] for name in wrong] == [got[name] for name in wrong[::-1]]:
        return "K-args-swapped", f"{seen}\nThe two have changed places.{order}"
    return "K-not-passed", f"{seen}\nPass on what you were given.{order}"


def explain(error: BaseException, doing: str) -> Mistake:
    """`doing` is the call that failed, such as "Head(12, 8, 10, 0.0)"."""
    said = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"
    line = their_line(error)
    if not line and isinstance(error, TypeError) and "argument" in said:
        return Mistake(
            "X-signature",
            f"your code cannot be called as {doing}.\n{said}\n"
            "Keep the `def` lines as the task gives them, with `self` first in a method.",
        )
    lines = [f"your code crashed in the call {doing}.", *line, said]
    if known := about_a_name(error) or about_an_exercise(error):
        return Mistake(known[0], "\n".join([*lines, sentence(known[1])]))
    for diagnosis, in_line, pattern, meaning in MEANINGS_BY_LINE:
        if re.search(pattern, said) and (found := re.search(in_line, "\n".join(line))):
            return Mistake(diagnosis, "\n".join([*lines, found.expand(meaning)]))
    for diagnosis, pattern, meaning in MEANINGS:
        if found := re.search(pattern, said):
            return Mistake(diagnosis, "\n".join([*lines, found.expand(meaning)]))
    return Mistake("X-crash", "\n".join(lines))
