"""Where the course keeps things, and the environment variables that change its behaviour."""

import os
from pathlib import Path

from gptcourse.errors import CourseError


def as_path(typed: str | Path) -> Path:
    """A path as people type or paste it: with ~, or in the quotes that Windows copies with it."""
    if isinstance(typed, str):
        typed = typed.strip()
        if typed[:1] in ("'", '"') and typed.endswith(typed[0]):
            typed = typed[1:-1]
        if not typed:  # which Path takes for the working directory
            raise CourseError("The path is empty. Name a file or a folder.")
    return Path(typed).expanduser()


def course_folder() -> Path:
    """The laid-out course around the working directory, else the checkout, else right here."""
    here = Path.cwd()
    checkout = Path(__file__).resolve().parents[1]
    for folder in (here, *here.parents, checkout):
        if (folder / "notebooks" / "01_tokenizer.ipynb").is_file():
            return folder
    return here


def find_path(typed: str | Path) -> Path:
    """A notebook runs in its own folder, but people also count from the course's."""
    path = as_path(typed)
    return path if path.exists() else course_folder() / path


def work_folder() -> Path:
    """Where saved code and runs go. It may not exist yet."""
    return as_path(os.environ.get("GPTCOURSE_WORK") or course_folder() / "my_work")


def grading() -> bool:
    return "NBGRADER_EXECUTION" in os.environ


def strict() -> bool:
    """Whether an untouched exercise is a failure."""
    return os.environ.get("GPTCOURSE_STRICT") == "1" or grading()


def quick() -> bool:
    """Whether the notebooks cut their training short, as they do under test."""
    return os.environ.get("GPTCOURSE_QUICK") == "1"
