"""Writing files without losing any: old ones stay whole, and a folder in use is left alone."""

import os
import secrets
import time
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from gptcourse.errors import CourseError

PARTIAL = ".*.partial"
# What file managers, Jupyter, `git init` and a write that was killed leave in an empty folder.
CLUTTER = (".ds_store", "._*", ".localized", "icon\r", "thumbs.db", "desktop.ini", ".directory")
LEFTOVERS = (".ipynb_checkpoints", ".git", PARTIAL)
PAUSES = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 1, 2)  # seconds, between tries to replace a file


def write_atomically(path: Path, content: str | bytes) -> None:
    """A crash or a full disk leaves the old file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # A short name, since Windows may refuse a path of more than 260 characters.
    partial = path.with_name(PARTIAL.replace("*", secrets.token_hex(4)))
    try:
        with partial.open("wb") as file:
            file.write(content.encode("utf-8") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        replace_patiently(partial, path)
    finally:
        with suppress(OSError):
            partial.unlink()


def replace_patiently(new: Path, old: Path) -> None:
    """Windows refuses to rename while a virus scanner or OneDrive has either one open."""
    for pause in PAUSES:
        with suppress(PermissionError):
            new.replace(old)
            return
        time.sleep(pause)
    new.replace(old)


def is_vacant(folder: Path) -> bool:
    """Whether `folder` is yet to be made, or holds nothing that its owner put there."""
    if not folder.is_dir():
        return not folder.exists()
    names = (path.name.lower() for path in folder.iterdir())
    return all(any(fnmatchcase(name, kind) for kind in CLUTTER + LEFTOVERS) for name in names)


def require_vacant(folder: Path) -> None:
    if file := next((parent for parent in folder.parents if parent.is_file()), None):
        raise CourseError(f"{folder} can't be made, because {file} is a file.")
    if not is_vacant(folder):
        raise CourseError(
            f"{folder} already exists, and is never overwritten. Choose another name."
        )
