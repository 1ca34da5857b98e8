"""Fitting the lessons to whatever text the learner chose."""

from collections.abc import Callable, Sized
from dataclasses import dataclass
from typing import Any

from gptcourse.settings import quick

ENOUGH_TEXT = 30_000  # training characters; below this a model memorises before it generalises
MOST_PASSES = 16  # over the training text
# As notebook 6 has them. Any other value is the learner's choice.
UNEDITED_SIZE = {"n_layer": 3, "n_head": 3, "n_embd": 96}
UNEDITED_STEPS, UNEDITED_EVAL_EVERY = 2000, 125


@dataclass(frozen=True)
class Plan:
    """Keyword arguments for `GPT`, `AdamW` and `train`."""

    model: dict[str, Any]
    adamw: dict[str, Any]
    loop: dict[str, Any]

    def recipe(
        self, rate_factor: Callable[[int], float] = lambda step: 1.0, seed: int = 0
    ) -> dict[str, Any]:
        """What a run records in order to be trained again. The schedule is given by its corners."""
        factors = [float(rate_factor(step)) for step in range(self.loop["steps"])]
        schedule = [
            [step, factor]
            for step, factor in enumerate(factors)
            if step in (0, len(factors) - 1)
            or abs(factors[step - 1] + factors[step + 1] - 2 * factor) > 1e-12
        ]
        return {"seed": seed, "adamw": self.adamw, "loop": self.loop, "schedule": schedule}


def example_phrase(text: str, length: int = 20) -> str:
    """The start of an early line that makes a good example: varied, and not a title in capitals."""
    starts = (line.strip()[:length] for line in text[:20_000].splitlines())
    varied = (s for s in starts if len(s) == length and len(set(filter(str.isalpha, s))) > 8)
    return min(varied, key=lambda s: sum(map(str.isupper, s)) > 3, default=text[:length])


def context_for(val_data: Sized, wanted: int) -> int:
    """The wanted block size, or less if the validation data would hold too few such windows."""
    block_size = min(wanted, len(val_data) // 4)
    if block_size < wanted:
        print(f"Your text is short, so the context shrinks from {wanted} to {block_size}.")
    if 9 * len(val_data) < ENOUGH_TEXT:
        print(
            "On a text this short, models memorise more than they learn. Validation losses will\n"
            "be high, and some comparisons won't come out as described. That isn't your code."
        )
    return block_size


def long_enough(train_data: Sized, purpose: str) -> bool:
    """Whether a checkpoint can ask this of the text. Explains, if not."""
    if len(train_data) < ENOUGH_TEXT:
        print(
            f"Skipped one test: {len(train_data):,} characters are too few for a model {purpose}.\n"
            f"That is no fault of your code. It takes about {ENOUGH_TEXT:,} or more."
        )
    return len(train_data) >= ENOUGH_TEXT


def fit_to_text(plan: Plan, train_data: Sized, val_data: Sized, keep_size: bool = False) -> Plan:
    """The plan, cut down where the text is too short for it. Says what changed.

    A size or a number of steps that the learner has edited stays as they set it.
    """
    model, loop = dict(plan.model), dict(plan.loop)
    model["block_size"] = context_for(val_data, model["block_size"])
    most_steps = MOST_PASSES * len(train_data) // (loop["batch_size"] * model["block_size"])
    if most_steps < loop["steps"] and not keep_size:
        if loop["steps"] == UNEDITED_STEPS:
            loop["steps"] = max(most_steps, 100)
            if loop["eval_every"] == UNEDITED_EVAL_EVERY:
                loop["eval_every"] = loop["steps"] // 16
        if len(train_data) < ENOUGH_TEXT and UNEDITED_SIZE.items() <= model.items():
            model |= {"n_layer": 2, "n_embd": 16 * model["n_head"]}
        print(
            f"For {len(train_data):,} characters, the plan is {loop['steps']:,} steps "
            f"of {model['n_layer']} blocks with {model['n_embd']} channels. "
            "Numbers that you edit are kept."
        )
    if quick():
        loop |= {"steps": 208, "batch_size": 6, "eval_every": 13, "eval_iters": 1}
    return Plan(model, plan.adamw, loop)
