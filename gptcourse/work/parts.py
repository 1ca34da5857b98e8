"""The learner's passing answers, each in a file of its own."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from gptcourse.catalog import exercises
from gptcourse.errors import in_one_line
from gptcourse.files import write_atomically
from gptcourse.settings import grading, work_folder
from gptcourse.work.modules import run_source
from gptcourse.work.portable import on_cpu

outdated: set[Path] = set()  # parts whose exercise has since been checked, and not saved


@dataclass
class Saved:
    parts: dict[str, str] = field(default_factory=dict)  # by exercise
    broken: dict[str, str] = field(default_factory=dict)  # by exercise, why it no longer loads
    older: list[str] = field(default_factory=list)  # not the version that was checked last


def part_file(name: str) -> Path:
    # With its module, since `Head` and a later `head` would be one file on Windows and macOS.
    module = exercises()[name].module.removeprefix("solutions.")
    return work_folder() / "parts" / f"{module}.{name}.py"


def save_part(name: str, part: str) -> None:
    write_atomically(part_file(name), part)
    outdated.discard(part_file(name))


def saved_parts() -> Saved:
    saved = Saved()
    for name in () if grading() else exercises():
        if (path := part_file(name)).exists():
            try:
                saved.parts[name] = loadable(name, path.read_text(encoding="utf-8-sig"))
            except (Exception, SystemExit) as error:
                saved.broken[name] = in_one_line(error)
    saved.older = [name for name in saved.parts if part_file(name) in outdated]
    return saved


@lru_cache(maxsize=256)
def loadable(name: str, part: str) -> str:
    if not callable(vars(run_source(part := on_cpu(part))).get(name)):
        raise NameError(f"its file does not define {name}")
    return part
