"""What a fresh copy of the course holds. `gptcourse init` and the wheel both take it from here."""

from collections.abc import Mapping
from pathlib import Path

from nbformat import NotebookNode

from gptcourse.teaching.notebooks import as_text, lessons
from gptcourse.teaching.pictures import picture_files

READING = (
    "README.md",
    "CHANGELOG.md",
    "LICENSE",
    "data/README.md",
    "docs/**/*.md",
    "docs/**/*.png",
    "docs/**/*.svg",
)


def course_files(course: Path) -> dict[str, str | bytes]:
    """Contents by relative path. Answers typed into `course`, and their outputs, stay behind."""
    fresh = lesson_files(course, lessons(course, lambda exercise: exercise.stub))
    files = {f"notebooks/{name}": content for name, content in fresh.items()}
    for pattern in READING:
        for path in course.glob(pattern):
            files[path.relative_to(course).as_posix()] = path.read_bytes()
    return files


def lesson_files(course: Path, notebooks: Mapping[str, NotebookNode]) -> dict[str, str | bytes]:
    """These notebooks and their pictures, laid out like `notebooks/`."""
    texts = {name: as_text(notebook) for name, notebook in notebooks.items()}
    return {**texts, **picture_files(course, notebooks)}
