"""The code that trained a run, kept by its hash so that later edits never change an old model."""

import re
from types import ModuleType

from gptcourse.errors import CourseError
from gptcourse.files import write_atomically
from gptcourse.hashing import text_hash
from gptcourse.settings import grading, work_folder
from gptcourse.work.modules import run_source
from gptcourse.work.portable import on_cpu

kept_while_grading: dict[str, str] = {}  # by hash, since grading stays out of the work folder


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
