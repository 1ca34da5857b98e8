"""From source text to a module, and keeping the source that trained a run."""

import linecache
import re
import sys
from importlib import import_module
from itertools import count
from types import ModuleType
from typing import Any

from gptcourse.catalog import exercises
from gptcourse.errors import CourseError
from gptcourse.files import write_atomically
from gptcourse.hashing import text_hash
from gptcourse.settings import grading, work_folder
from gptcourse.work.portable import on_cpu

PREFIX = "my_code_"
serial_numbers = count(1)
kept_while_grading: dict[str, str] = {}  # by hash, since grading stays out of the work folder


def reference(name: str) -> Any:
    return getattr(import_module(exercises()[name].module), name)


def run_source(source: str) -> ModuleType:
    """A fresh module, which tracebacks, `inspect` and `pickle` can find."""
    module = ModuleType(f"{PREFIX}{next(serial_numbers)}")
    filename = f"{module.__name__}.py"
    vars(module).update(__source__=source, __file__=filename)
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    sys.modules[module.__name__] = module
    exec(compile(source, filename, "exec"), vars(module))
    return module


def keep_source(source: str) -> str:
    """Keeps `source` in the work folder. Returns the hash that `load_source` takes."""
    digest = text_hash(source)
    if grading():
        kept_while_grading[digest] = source
    else:
        write_atomically(work_folder() / "sources" / f"{digest}.py", source)
    return digest


def load_source(digest: str) -> ModuleType:
    """The module that `keep_source` kept, provided that not a character of it has changed."""
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise CourseError(f"{digest!r} is not the hash of a model's code.")
    if grading() and digest in kept_while_grading:
        return run_source(kept_while_grading[digest])
    path = work_folder() / "sources" / f"{digest}.py"
    if grading() or not path.is_file():
        raise CourseError(f"The code that trained this model is missing: it was kept in {path}.")
    source = path.read_text(encoding="utf-8", errors="replace")
    if text_hash(source) != digest:
        raise CourseError(f"The code that trained this model has been changed since: {path}.")
    try:
        return run_source(on_cpu(source))
    except Exception as error:
        raise CourseError(f"The code in {path} no longer loads: {error!r}.") from None
