"""Bug hunts: the course's own GPT, trained with one of its parts replaced by a suspect."""

import re
from typing import Any, NamedTuple

import torch
from IPython.display import HTML, display

from gptcourse.checks import Verdict, judge
from gptcourse.errors import CourseError
from gptcourse.lessons.sizing import context_for, example_phrase
from gptcourse.runs import baselines
from gptcourse.settings import quick
from gptcourse.views.experiments import plot_lines
from gptcourse.views.output import side_by_side, verbatim
from gptcourse.views.style import visible
from gptcourse.work.assembly import assemble, core_exercises
from gptcourse.work.modules import run_source
from solutions.batching import split_data
from solutions.tokenizer import CharTokenizer


class Evidence(NamedTuple):
    steps: list[int]
    losses: list[float]
    sample: str


class Bench:
    """Every run starts from the same seed, so a repaired part retraces the sound model's curve."""

    def __init__(self, text: str) -> None:
        text = text[:1_000_000]  # far more than these runs read
        self.tokenizer, self.prompt = CharTokenizer(text), example_phrase(text)
        self.data = split_data(torch.tensor(self.tokenizer.encode(text)))
        self.block_size = context_for(self.data[1], wanted=16)
        self.levels = baselines(*self.data, self.tokenizer.vocab_size)
        self.source = assemble({}).source()
        self.sound = self.run({})

    def run(self, parts: dict[str, Any]) -> Evidence:
        code = run_source(self.source)
        vars(code).update(parts)  # one namespace, so whatever used the part now uses the suspect
        torch.manual_seed(0)
        model = code.GPT(self.tokenizer.vocab_size, 48, 2, 2, self.block_size, dropout=0.0)
        optimizer = torch.optim.AdamW(model.parameters(), lr=8e-3, fused=True)
        steps, batches, length = (10, 2, 10) if quick() else (500, 8, 160)
        rows = code.train(model, optimizer, *self.data, steps, 24, steps // 10, batches)
        at, _, losses = zip(*rows, strict=True)
        written = code.generate(model, torch.tensor([self.tokenizer.encode(self.prompt)]), length)
        sample = self.tokenizer.decode(written[0].tolist())
        # A broken model may write nothing but spaces, which would look like no sample at all.
        sample = re.sub(r"\s{60,}", lambda blank: visible(blank[0]), sample)
        return Evidence(list(at), list(losses), sample)

    def show(self, title: str, runs: dict[str, Evidence]) -> None:
        curves = {name: run.losses for name, run in runs.items()}
        plot_lines(
            title, curves, ylabel="validation loss", x=self.sound.steps, baselines=self.levels
        )
        side_by_side({name: run.sample for name, run in runs.items()})

    def show_sound(self) -> None:
        self.show("The model with no fault", {"sound": self.sound})

    def investigate(self, **suspect: Any) -> None:
        """Takes one part by its name in the course, as in `investigate(Head=Suspect)`."""
        if len(suspect) != 1 or not suspect.keys() <= set(core_exercises()):
            raise CourseError("Name one exercise from the seven stages: investigate(Head=Suspect).")
        [(name, part)] = suspect.items()
        display(HTML(finding(name, judge(name, part))))
        self.show(f"With this {name}", {"sound": self.sound, "suspect": self.run(suspect)})


def finding(name: str, verdict: Verdict) -> str:
    """The verdict as HTML. The diagnosis is folded, since it may end the hunt."""
    if verdict.state == "passed":
        return verbatim(f"✓ Repaired: this {name} passes its check.")
    summary = "<summary>What the check saw (this may give it away)</summary>"
    folded = f"<details>{summary}{verbatim(f'{name}: {verdict.message}')}</details>"
    return verbatim(f"· This {name} still has a fault.") + folded
