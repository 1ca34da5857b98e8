"""The set-up on Colab, which erases its disk on leaving and gives each notebook a new one."""

import os
from pathlib import Path

from nbformat import reads
from nbformat.v4 import new_code_cell

from gptcourse.syllabus import lesson_names, shipped_course
from gptcourse.teaching.layout import course_files
from gptcourse.teaching.notebooks import as_text, write_missing
from gptcourse.teaching.pictures import embed_pictures

FOLDER = "/content/drive/MyDrive/build-your-own-gpt"
# Colab has imported many of its packages already, so the install is held to the versions it has.
CELL = """\
from google.colab import drive

SOURCE = {source!r}
drive.mount("/content/drive")
%pip list --format=freeze --exclude chardet --exclude gptcourse > /tmp/keep.txt
%pip install -q -c /tmp/keep.txt "gptcourse[colab] @ {{SOURCE}}"
from gptcourse.colab import set_up

set_up(SOURCE{folder})"""


def set_up(source: str, folder: str = FOLDER) -> None:
    """Lays the course out on Drive, where its work is kept too. Overwrites nothing.

    Each notebook there begins with the cell that called this, and holds its own pictures.
    """
    course, target = shipped_course(), Path(folder)
    cell = CELL.format(source=source, folder="" if folder == FOLDER else f", {folder!r}")
    files = course_files(course)
    for name in (f"notebooks/{name}" for name in lesson_names(course)):
        if not (target / name).exists():
            notebook = reads(files[name], as_version=4)
            embed_pictures(notebook, (course / name).parent)
            notebook.cells.insert(0, new_code_cell(cell, id="colab"))
            files[name] = as_text(notebook)
    write_missing(target, files)
    os.chdir(target / "notebooks")
    print(f"The course is ready. Its notebooks are in {Path.cwd()}: open them from Google Drive.")
