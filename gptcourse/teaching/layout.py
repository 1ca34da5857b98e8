"""What a fresh copy of the course holds. `gptcourse init` and the wheel both take it from here."""

from pathlib import Path

from gptcourse.teaching.notebooks import as_text, lessons

READING = ("README.md", "data/README.md", "docs/**/*.md", "docs/**/*.png", "docs/**/*.svg")


def course_files(course: Path) -> dict[str, str | bytes]:
    """Contents by relative path. Answers typed into `course`, and their outputs, stay behind."""
    files: dict[str, str | bytes] = {
        f"notebooks/{name}": as_text(notebook)
        for name, notebook in lessons(course, lambda exercise: exercise.stub).items()
    }
    for pattern in READING:
        for path in course.glob(pattern):
            files[path.relative_to(course).as_posix()] = path.read_bytes()
    return files
