"""The tuning loop with a progress bar, a stop on Ctrl-C, and an account of how far it got."""

import math
from statistics import fmean
from typing import Any, NamedTuple

from gptcourse.assistant.examples import Example
from gptcourse.assistant.loop import Loss, passes_for, tuning_steps
from gptcourse.runs.console import on_interrupt, progress_bar
from solutions.extras.tuning import answer_loss


class Outcome(NamedTuple):
    losses: list[float]  # one for each step
    interrupted: bool


def watch_tuning(
    model: Any,
    examples: list[Example],
    seconds: float,
    passes: int | None = None,
    loss: Loss = answer_loss,
) -> Outcome:
    """Ctrl-C lets the step finish, and the model keeps what it has learned."""
    passes = passes or passes_for(len(examples))
    plan = f"{passes} pass{'es' * (passes > 1)} over {len(examples):,} examples"
    limit = f", or for {seconds:g} s if that is sooner" if seconds < math.inf else ""
    print(f"Training for {plan}{limit}.")
    losses, pressed = [], []
    with on_interrupt(lambda *_: pressed.append(True)), progress_bar() as bar:
        bar.bar_format = "{percentage:3.0f}%|{bar}| {desc}"
        for step in tuning_steps(model, examples, passes, seconds, loss):
            losses.append(step.loss)
            # The bar's own estimate knows of no limit, and takes the setting up for a slow step.
            whole_run = min(bar.format_dict["elapsed"] / step.progress, seconds)
            left = bar.format_interval(whole_run * (1 - step.progress))
            lately = fmean(losses[-math.ceil(len(losses) / 10) :])
            bar.set_description_str(f"step {len(losses):,}, loss {lately:.2f}, {left} left", False)
            bar.update(step.progress - bar.n)
            if pressed:
                break
    made = step.seen / len(examples)
    if pressed or made < passes:
        cause = "Stopped" if pressed else "The time ran out"
        print(f"{cause} at step {len(losses):,}, after {made:.2f} passes.")
    if made < 1 and not pressed:
        print("Some examples were never used. Allow more seconds to reach them all.")
    return Outcome(losses, bool(pressed))
