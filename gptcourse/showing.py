"""What the page and the export share: which run to show, and what can be said of it."""

from dataclasses import dataclass, replace
from pathlib import Path

from gptcourse.errors import CourseError
from gptcourse.runs import Run, load_run
from gptcourse.runs.choosing import best_first, saved_runs, summary, text_of
from gptcourse.settings import grading
from gptcourse.text import load_corpus, text_hash
from solutions.model import count_parameters


def candidates() -> list[Path]:
    """The runs, best first. If they are of several texts, only those of the course's text."""
    runs = {} if grading() else saved_runs()
    texts = {record.text_hash for record in runs.values()}
    if len(texts) > 1:
        texts &= {text_hash(load_corpus().text)}
        if not texts:
            raise CourseError(
                "Your runs are of several texts, and none is of the course's present text. "
                "Name one: `export DIR --run RUN` or `page RUN`, or run= in a notebook."
            )
    if not texts:
        return []
    (chosen,) = texts
    old = [folder for folder in best_first(runs, chosen) if runs[folder].baselines is None]
    if old and (text := text_of(old[0], runs[old[0]])):
        runs = saved_runs(text)  # which measures them
    return best_first(runs, chosen)


def open_run(folder: str | Path) -> Run:
    """With its losses measured afresh, if it is too old to have recorded them."""
    run = load_run(folder)
    return run if run.record.baselines else load_run(folder, text_of(run.folder, run.record))


def titled(run: Run, title: str | None) -> Run:
    """The run as it is to be published: with `title` in place of the name of its text's file."""
    title = " ".join((title or "").split())
    return replace(run, record=replace(run.record, text_name=title)) if title else run


@dataclass(frozen=True)
class Facts:
    """What may be published of a run. None of it is from inside the text, or is a path."""

    text_name: str
    parameters: int
    sizes: dict[str, int]
    losses: dict[str, float]  # the model's comes last


def facts_of(run: Run) -> Facts:
    record, parameters = run.record, count_parameters(run.model)
    sizes = {
        "characters in its text": record.text_length,
        "different characters": len(record.vocabulary),
        "parameters": parameters,
        "blocks": record.config["n_layer"],
        "heads in a block": record.config["n_head"],
        "channels": record.config["n_embd"],
        "characters of context": record.config["block_size"],
        "steps of training": record.step,
    }
    losses = {}
    if record.baselines:
        losses["Guessing evenly"] = record.baselines.uniform
        losses["Counting characters (unigram)"] = record.baselines.unigram
        losses["Counting pairs (bigram)"] = record.baselines.bigram
    if record.val_loss is not None:
        losses["This model" + ", estimated" * record.estimated] = record.val_loss
    return Facts(
        record.text_name or "an unnamed text",
        parameters,
        {label: size for label, size in sizes.items() if size is not None},
        losses,
    )


def origin(run: Run) -> str:
    """For the learner's eyes alone, since it holds a path."""
    text_name = facts_of(run).text_name
    return f"The weights are from {summary(run.folder, run.record)}, and learned {text_name}."
