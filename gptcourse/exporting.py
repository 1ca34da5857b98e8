"""Writes the learner's code, and the best weights that suit it, out as a repository."""

import io
from pathlib import Path
from typing import Any

import torch

from gptcourse.errors import CourseError
from gptcourse.files import write_atomically
from gptcourse.runs import Run, load_run
from gptcourse.runs.choosing import best_first, saved_runs, summary
from gptcourse.settings import grading
from gptcourse.text import load_corpus, text_hash
from gptcourse.views.curves import loss_figure
from gptcourse.work import mine
from gptcourse.work.assembly import whose
from gptcourse.work.parts import saved_parts
from gptcourse.work.repository import Trained, repository


def export(folder: str | Path, include_text: bool = False, run: str | Path | None = None) -> None:
    """Makes `folder` a repository that needs nothing from this course. Overwrites nothing.

    The weights are those of `run`, or else of the best run that suits the learner's code.
    """
    folder = Path(folder).expanduser().resolve()
    if folder.is_file() or any(path.name != ".git" for path in folder.glob("*")):
        raise CourseError(f"{folder} already exists, and is never overwritten. Choose another.")
    trained, about_weights = first_that_suits([load_run(run).folder] if run else candidates())
    saved = saved_parts()
    files = repository(saved, trained, load_corpus().text if include_text else None)
    for name, content in files.items():
        write_atomically(folder / name, content)
    print(f"Wrote {folder}: {', '.join(sorted(files))}.", whose(saved), about_weights, sep="\n")


def candidates() -> list[Path]:
    """The runs, best first. If they are of several texts, only those of the course's text."""
    runs = {} if grading() else saved_runs()
    texts = {record.text_hash for record in runs.values()}
    if len(texts) > 1:
        texts &= {text_hash(load_corpus().text)}
        if not texts:
            raise CourseError(
                "Your runs are of several texts, and none is of the course's present text. "
                "Name the one to export: --run DIR, or run= in a notebook."
            )
    return best_first(runs, texts.pop()) if texts else []


def first_that_suits(folders: list[Path]) -> tuple[Trained | str, str]:
    """The first run that the present code can use, or why none will do; and a line that says so."""
    reasons = []
    for folder in folders:
        try:
            run = load_run(folder)
        except CourseError:
            reasons.append(f"run {folder.name} can't be opened")
            continue
        if run.history and (model := same_model_from_present_code(run)):
            curve = io.BytesIO()
            loss_figure(run.history).savefig(curve, format="png", dpi=110)
            config, chars = run.record.config, run.record.vocabulary
            story = run.history, run.before, run.after
            trained = Trained(model, config, chars, *story, curve.getvalue())
            return trained, f"The weights are from {summary(folder, run.record)}."
        reasons.append(f"run {run.folder.name} was trained by a different model than gpt.py has")
    reason = reasons[0] if reasons else "no model had been trained"
    return reason, f"No weights are included: {reason}. Train in notebook 6, then export again."


def same_model_from_present_code(run: Run) -> Any:
    """The run's weights in today's `GPT`, provided that it computes just what they were trained in.

    Comparing the source would not do: notebook 7's answers are written after training.
    """
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        idx = torch.randint(run.tokenizer.vocab_size, (2, run.model.block_size))
        try:
            model = mine(quiet=True).GPT(**run.record.config).eval()
            model.load_state_dict(run.model.state_dict())
        except (RuntimeError, TypeError, ValueError):  # other layers, or other arguments
            return None
        return model if torch.allclose(model(idx)[0], run.model(idx)[0], atol=1e-4) else None
