"""What a learner calls on an exercise: `check`, `hint`, `solution` and `checkpoint`."""

import io
import re
import sys
import textwrap
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import torch

from gptcourse import assignment, checks
from gptcourse.catalog import exercises
from gptcourse.checks.rehearsal import clash
from gptcourse.console import say
from gptcourse.errors import CourseError
from gptcourse.settings import grading, strict
from gptcourse.work.capture import BorrowedData, CannotCarry, Capture, reshaped, with_references
from gptcourse.work.modules import run_source
from gptcourse.work.origin import (
    exercise_of,
    exercises_before,
    functions_of,
    is_borrowed,
    reached_from,
)
from gptcourse.work.parts import outdated, part_file, save_part, saved_parts
from gptcourse.work.portable import on_cpu

hints_given: Counter[str] = Counter()
MOST_PRINTED = 12  # lines
UNCALLED = "Pass the function or class itself, without calling it: check(f), and not check(f(x))."


class CheckFailed(AssertionError):
    """A wrong answer. Its text ends with the diagnosis's id, which the class report counts."""

    def __init__(self, name: str, message: str, diagnosis: str | None = None) -> None:
        super().__init__(name, message, diagnosis)
        self.diagnosis = diagnosis

    def __str__(self) -> str:
        name, message, diagnosis = self.args
        first, _, rest = message.partition("\n")
        details = textwrap.indent(textwrap.dedent(rest), "  ")
        lines = [f"✗ {name}: {first}", details, diagnosis and f"  [{diagnosis}]"]
        return "\n".join(filter(None, lines))

    def _render_traceback_(self) -> list[str]:
        wrapped = (
            textwrap.wrap(line, 92, subsequent_indent="  ") for line in str(self).split("\n")
        )
        return [line for lines in wrapped for line in lines]


@dataclass
class Attempt:
    verdict: checks.Verdict
    part: str | None = None  # the source that was judged, if it can be saved
    why_not_saved: str = ""
    remark: str = ""  # a last line, under the tick or the failure


def check(obj: Any) -> None:
    """Tests your answer to an exercise, and saves it if it is right."""
    if not callable(obj):
        raise CourseError(UNCALLED)
    name = name_of(obj)
    noise = io.StringIO()
    with redirect_stdout(noise), redirect_stderr(noise), torch.random.fork_rng(devices=[]):
        attempt = examine(name, obj)
    verdict = attempt.verdict
    if verdict.state == "open":
        return not_attempted(name, "not written yet.")
    if name in exercises():
        outdated.add(part_file(name))  # until this version is saved
    show_printed(verdict.printed)
    if verdict.state == "failed":
        if verdict.matrices and in_notebook() and not grading():
            from gptcourse.views.attention import show_comparison  # matplotlib is slow to import

            show_comparison(*verdict.matrices)
        raise CheckFailed(name, f"{verdict.message}\n{attempt.remark}".strip(), verdict.diagnosis)
    if why := assignment.obstacle(attempt.part, attempt.why_not_saved):
        raise CheckFailed(name, why, "cannot-hand-in")
    remark = "" if grading() or name not in exercises() else save(name, attempt)
    say(f"✓ {name} is right.{remark}")
    if not grading() and (others := stand_ins(name, obj)):
        say(f"  It was checked with the reference's {others}, since yours has not passed yet.")
    for advice in filter(None, [*verdict.advice, attempt.remark]):
        say(textwrap.indent(advice, "  "))
    if verdict.printed:
        say("  It prints, and would go on printing in later cells. Remove that, and check again.")
    assignment.hand_in(name, attempt.part)


def show_printed(printed: str) -> None:
    if lines := printed.splitlines():
        more = len(lines) > MOST_PRINTED
        say("Your code printed" + f" {len(lines):,} lines, starting with" * more + ":")
        for line in lines[:MOST_PRINTED]:
            say(f"  {line[:200]}")


def examine(name: str, obj: Any) -> Attempt:
    """Judges the answer's source in a fresh module, since that is what `mine()` will run."""
    if is_borrowed(obj, name):
        if assignment.active():
            raise CheckFailed(name, "this is the course's answer, not your own.", "not-own-work")
        return judge_live(name, obj, "it is, or calls, the course's own version")
    try:
        capture = Capture(obj)
        attempt = judge_part(name, capture.part)
    except BorrowedData as error:
        message = (
            f"it uses `{error}`, a variable from outside the answer.\n"
            "It would break, or silently use this old value, with another text or model size.\n"
            f"{checks.source_of(str(error), functions_of(obj))}"
        )
        return Attempt(checks.Verdict("failed", "P-globals", message))
    except CannotCarry as error:
        return judge_live(name, obj, str(error))
    if attempt.verdict.state != "failed":
        return attempt

    # The fault may lie in how the answer was lifted out, and right code must never be refused.
    with suppress(BorrowedData, CannotCarry):
        lacking = re.findall(r"'(\w+)' object has no attribute", attempt.verdict.message)
        part = Capture(obj, as_helpers=[*reshaped(obj), *lacking]).part
        if part != capture.part and (second := judge_part(name, part)).verdict.state == "passed":
            if lacking:
                second.remark = f"It keeps a copy of your {lacking[0]}, whose own names it reads."
            return second
    if capture.variables or attempt.verdict.diagnosis == "X-name":
        live = judge_live(name, obj, "it depends on more than its definitions show")
        if live.verdict.state == "passed":
            return live
    if suspects := [n for n, v in capture.variables.items() if not (n.isupper() or callable(v))]:
        attempt.remark = f"  It also reads `{'`, `'.join(suspects)}` from outside the answer."
    return attempt


def judge_part(name: str, part: str) -> Attempt:
    try:
        answer = getattr(run_source(part), name)
    except Exception as error:
        raise CannotCarry(f"it doesn't load by itself ({error!r})") from None
    return Attempt(checks.judge(name, answer), part)


def judge_live(name: str, obj: Any, why_not_saved: str) -> Attempt:
    with with_references(obj):
        return Attempt(checks.judge(name, obj), why_not_saved=why_not_saved)


def stand_ins(name: str, obj: Any) -> str:
    """The earlier exercises of its stage that an answer uses, and that have not passed."""
    course = exercises()
    if name not in course:
        return ""
    used = {getattr(value, "__name__", None): value for value in reached_from(obj)[0]}
    stage = (n for n in exercises_before(name) if course[n].module == course[name].module)
    return " and ".join(f"`{n}`" for n in stage if n in used and not has_passed(n, used[n]))


def has_passed(name: str, obj: Any) -> bool:
    """Whether this very version is the one that was saved."""
    saved = saved_parts().parts.get(name)
    if saved and not exercise_of(obj):
        with suppress(BorrowedData, CannotCarry):
            return on_cpu(Capture(obj).part) == saved
    return bool(saved)


def save(name: str, attempt: Attempt) -> str:
    if attempt.part is None:
        return f" It was not saved, because {attempt.why_not_saved}."
    if why := clash(name, attempt.part):
        return f" It was not saved, because {why}."
    try:
        save_part(name, attempt.part)
    except OSError as error:
        return f" It was not saved, because the work folder can't be written to ({error})."
    return " Saved."


def hint(obj: Any) -> None:
    """The next of three hints: a nudge, the shapes, the key operation."""
    name = name_of(obj)
    hints = checks.hints(name)
    hints_given[name] = number = min(hints_given[name] + 1, len(hints))
    say(f"Hint {number} of {len(hints)} for {name}: {hints[number - 1]}")


def solution(obj: Any) -> None:
    """Shows the reference answer."""
    name = name_of(obj)
    if assignment.active():
        say(f"Solutions are off in this assignment. Try hint({name}).")
    elif name not in exercises():
        say(f"{name} has no reference answer. Try hint({name}).")
    elif in_notebook():
        from IPython.display import Markdown, display

        display(Markdown(f"```python\n{exercises()[name].answer}\n```"))
    else:
        say(exercises()[name].answer)


@contextmanager
def checkpoint() -> Iterator[None]:
    """Runs a stage's asserts, and tells an exercise that is still open from one that is wrong."""
    try:
        yield
    except NotImplementedError as error:
        if not checks.is_gap(error):
            raise
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        name = frame.f_code.co_qualname.rpartition("<locals>.")[2].partition(".")[0]
        not_attempted("Checkpoint", f"not attempted, because {name} is not written yet.")
    else:
        say("✓ The checkpoint holds.")


def not_attempted(name: str, message: str) -> None:
    if strict():
        raise CheckFailed(name, message, "not-attempted") from None
    say(f"· {name}: {message}")


def name_of(obj: Any) -> str:
    name = obj if isinstance(obj, str) else getattr(obj, "__name__", None)
    if name is None:
        raise CourseError(UNCALLED)
    if name not in exercises():
        try:
            checks.hints(name)  # an instructor's exercise has a check, but no reference answer
        except CourseError:
            close = get_close_matches(name, exercises(), n=1)
            advice = f"Did you mean {close[0]}?" if close else "Keep the name that the task gave."
            raise CourseError(f"No exercise is called {name}. {advice}") from None
    return name


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")
