"""Which of the work folder's runs is meant, when none is named."""

import math
from pathlib import Path

from gptcourse.errors import CourseError
from gptcourse.runs.folder import RECORD, Record, read_record
from gptcourse.settings import work_folder


def newest_first() -> list[Path]:
    """The runs in the work folder."""
    records = (work_folder() / "runs").glob(f"*/{RECORD}")
    return [p.parent for p in sorted(records, key=lambda p: (p.stat().st_mtime_ns, p))][::-1]


def saved_runs() -> dict[Path, Record]:
    """The runs that got as far as saving weights, newest first. Names any that can't be read."""
    runs = {}
    for folder in newest_first():
        try:
            record = read_record(folder)
        except CourseError as error:
            print(error)
            continue
        if record.history or not record.training:
            runs[folder] = record
    return runs


def lowest_loss(record: Record) -> float:
    return min((val for _, _, val in record.history if math.isfinite(val)), default=math.inf)


def best_first(runs: dict[Path, Record], text_hash: str) -> list[Path]:
    """The runs on one text. By loss and not by age, so a false start never hides a finished run.

    The course's own GPT comes before the fast model, because it is the one that the learner wrote.
    """
    on_text = [folder for folder, record in runs.items() if record.text_hash == text_hash]
    return sorted(on_text, key=lambda f: (runs[f].model == "fast", lowest_loss(runs[f])))


def summary(folder: Path, record: Record) -> str:
    return f"{folder} (lowest validation loss {lowest_loss(record):.2f})"
