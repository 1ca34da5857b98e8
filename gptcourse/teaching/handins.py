"""Students' files as they really arrive: renamed, doubled, or in the wrong folder."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from nbformat import NotebookNode
from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory

from gptcourse.errors import CourseError
from gptcourse.teaching.answers import answer_to, as_written, ticks_for
from gptcourse.teaching.classroom import ANSWER
from gptcourse.teaching.notebooks import GAP_LINE, read

COPY = re.compile(r" ?\(\d+\)|-Copy\d+")  # what browsers and Jupyter add to a name


class HandIns:
    """The files in `submitted/`, by their paths from there.

    nbgrader reads a notebook only in its place, which is STUDENT/ASSIGNMENT/NOTEBOOK.ipynb.
    """

    def __init__(self, course: CourseDirectory, gradebook: Gradebook) -> None:
        self.folder = Path(course.root, course.submitted_directory)
        self.graded = Path(course.root, course.autograded_directory)
        self.exercises = {  # of each released notebook, by ASSIGNMENT/NOTEBOOK.ipynb
            Path(assignment.name, f"{notebook.name}.ipynb"): [
                cell.name.removeprefix(ANSWER)
                for cell in notebook.source_cells
                if cell.name.startswith(ANSWER)
            ]
            for assignment in gradebook.assignments
            for notebook in assignment.notebooks
        }

    def notebooks(self) -> dict[Path, NotebookNode | None]:
        """None for a file that is no notebook, unless it is a text or such that came with one."""
        found: dict[Path, NotebookNode | None] = {}
        for file in sorted(filter(Path.is_file, self.folder.rglob("*"))):
            path = file.relative_to(self.folder)
            if any(part.startswith((".", "__")) for part in path.parts):
                continue
            if ".ipynb" in path.suffixes and path.suffix in (".ipynb", ".json", ".txt"):
                try:  # a browser may add either ending
                    found[path] = read(file)
                except CourseError:
                    found[path] = None
            elif len(path.parts) == 1 or not any((self.folder / path.parts[0]).rglob("*.ipynb")):
                found[path] = None
        return found

    def place_of(self, path: Path, notebook: NotebookNode | None) -> Path | None:
        """Goes by the exercises in the notebook, and only failing that by its name."""
        if notebook is None:
            return None
        words = set(re.findall(r"\w+", "\n".join(cell.source for cell in notebook.cells)))
        checked = {cell.metadata.get("check") for cell in notebook.cells} - {None} or words
        lesson = Path(*path.parts[1:])
        fits = {each: len(checked.intersection(names)) for each, names in self.exercises.items()}
        if any(fits.values()):
            lesson = max(fits, key=lambda each: (fits[each], each == lesson))
        elif lesson not in self.exercises:
            return None
        student = path.parts[0]
        if len(path.parts) == 1:
            student = COPY.sub("", student.partition(".ipynb")[0]).replace(lesson.stem, "")
            student = student.strip(" _-.")
        return student / lesson if student else None

    def put_in_place(self) -> Iterator[str]:
        """Renames each student's fullest notebook to its place, with a line for each renamed."""
        rivals = defaultdict(list)
        for path, notebook in self.notebooks().items():
            if notebook and (place := self.place_of(path, notebook)):
                names = self.exercises[Path(*place.parts[1:])]
                saved = (self.folder / path).stat().st_mtime
                rivals[place].append((*fullness(notebook, names), saved, path == place, path))
        set_aside: dict[Path, Path] = {}
        for place, files in rivals.items():
            if (path := max(files)[-1]) == place:
                continue
            target = self.folder / place
            if target.exists():
                spares = (target.with_stem(f"{place.stem} (set aside {n})") for n in count(1))
                set_aside[place] = target.rename(next(s for s in spares if not s.exists()))
            target.parent.mkdir(parents=True, exist_ok=True)
            set_aside.get(path, self.folder / path).rename(target)
            yield f"Took {path.as_posix()} as {place.as_posix()}."

    def placed(self) -> dict[Path, NotebookNode]:
        found = self.notebooks().items()
        return {path: each for path, each in found if each and self.place_of(path, each) == path}

    def is_graded(self, place: Path, notebook: NotebookNode) -> bool:
        """Whether it has marks, and they are for what it holds now."""
        if not (self.graded / place).exists():
            return False
        sources = {answer_to(name, notebook) for name in self.exercises[Path(*place.parts[1:])]}
        # The grader puts its own text back into the other cells that it knows.
        sources |= {
            cell.source
            for cell in notebook.cells
            if cell.metadata.get("nbgrader", {"solution": True}).get("solution")
        }
        return sources <= {cell.source for cell in read(self.graded / place).cells}

    def troubles(self) -> Iterator[tuple[str, str]]:
        """Each file that has no marks, or old ones, and why."""
        for path, notebook in self.notebooks().items():
            place = self.place_of(path, notebook)
            if not notebook:
                why = "It is not a notebook that Jupyter can open."
            elif not place:
                why = "It is no released assignment, or it lacks a student's name."
            elif place == path and self.is_graded(path, notebook):
                continue
            elif place != path and (self.graded / place).exists():
                why = f"The marks are for another file, {place.as_posix()}."
            elif (self.graded / place).exists():
                why = "It has changed since it got its marks. Run `gptcourse grade`."
            else:
                why = "It has not been graded. Run `gptcourse grade`, which logs any error."
            yield path.as_posix(), why


def fullness(notebook: NotebookNode, exercises: list[str]) -> tuple[int, int]:
    """How many exercises were attempted, and how many have a tick."""
    ticked = {name for name in exercises if ticks_for(name, notebook)}
    written = {
        name for name in exercises if GAP_LINE not in (as_written(name, notebook) or GAP_LINE)
    }
    return len(ticked | written), len(ticked)
