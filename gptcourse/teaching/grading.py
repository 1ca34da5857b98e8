"""Taking the new hand-ins of a class through nbgrader."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from nbgrader.utils import rmtree

from gptcourse.errors import CourseError
from gptcourse.teaching.handins import HandIns
from gptcourse.teaching.results import opened

LOG = "grading.log"


def grade(folder: Path, again: bool = False) -> Iterator[str]:
    """Writes the marks and the feedback, and yields a line before each slow step."""
    with opened(folder) as (course, gradebook):
        hand_ins = HandIns(course, gradebook)
        feedback = Path(course.root, course.feedback_directory)
    yield from hand_ins.put_in_place()
    if not (placed := hand_ins.placed()):
        raise CourseError(
            f"{hand_ins.folder} has no released assignment in it. Put each student's notebook "
            "there, in a folder with their name."
        )
    waiting = [
        place.parent
        for place, notebook in placed.items()
        if again
        or not hand_ins.is_graded(place, notebook)
        or saved_at((feedback / place).with_suffix(".html")) < saved_at(hand_ins.graded / place)
    ]
    (folder / LOG).write_bytes(b"")
    for assignment in sorted({place.name for place in waiting}):
        places = {place for place in waiting if place.name == assignment}
        yield f"Grading {len(places)} of {assignment} ..."
        # nbgrader passes over a student whose folder exists.
        for old in (parent / place for parent in (hand_ins.graded, feedback) for place in places):
            if old.exists():
                rmtree(str(old))
        succeeded = [
            nbgrader(folder, "autograde", assignment, "--Autograde.force=False"),
            nbgrader(folder, "generate_feedback", assignment, "--GenerateFeedback.force=False"),
        ]
        if not all(succeeded):
            yield f"nbgrader reported an error, which is in {folder / LOG}."
    if not nbgrader(folder, "export"):
        raise CourseError(f"grades.csv could not be written. The cause is in {folder / LOG}.")


def saved_at(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0


def nbgrader(folder: Path, *arguments: str) -> bool:
    # As if the environment were activated: nbgrader looks for `alembic` on the path.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    with (folder / LOG).open("ab") as log:
        command = [sys.executable, "-m", "nbgrader", *arguments]
        environment = os.environ | {"PATH": path, "PYTHONUTF8": "1"}
        done = subprocess.run(command, cwd=folder, env=environment, stdout=log, stderr=log)
    return done.returncode == 0
