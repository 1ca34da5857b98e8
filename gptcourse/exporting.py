"""Writes the learner's code, and the newest weights that suit it, out as a repository."""

import io
from pathlib import Path
from typing import Any

import torch

from gptcourse.errors import CourseError
from gptcourse.files import write_atomically
from gptcourse.runs import Run, load_run
from gptcourse.runs.folder import newest_first
from gptcourse.settings import grading
from gptcourse.text import load_corpus
from gptcourse.views.curves import loss_figure
from gptcourse.work import mine
from gptcourse.work.assembly import whose
from gptcourse.work.parts import saved_parts
from gptcourse.work.repository import Trained, repository


def export(folder: str | Path, include_text: bool = False) -> None:
    """Makes `folder` a repository that needs nothing from this course. Overwrites nothing."""
    folder = Path(folder).expanduser()
    if folder.is_file() or any(path.name != ".git" for path in folder.glob("*")):
        raise CourseError(f"{folder} already exists, and is never overwritten. Choose another.")
    saved, trained = saved_parts(), newest_trained()
    files = repository(saved, trained, load_corpus().text if include_text else None)
    for name, content in files.items():
        write_atomically(folder / name, content)
    print(f"Wrote {folder}: {', '.join(sorted(files))}.")
    print(whose(saved))
    if isinstance(trained, str):
        print(f"No weights are included: {trained}. Train in notebook 6, then export again.")


def newest_trained() -> Trained | str:
    """The newest run that the present code can use, or else what is wrong with the newest."""
    reasons = []
    for folder in [] if grading() else newest_first():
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
            return Trained(model, config, chars, *story, curve.getvalue())
        reasons.append(f"run {run.folder.name} was trained by a different model than gpt.py has")
    return reasons[0] if reasons else "no model had been trained"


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
