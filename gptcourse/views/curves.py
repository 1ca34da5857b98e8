"""Loss curves. Imports nothing from Jupyter, because the command line draws them too."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gptcourse.views.style import BLUE, GREEN, GREY, ORANGE, styled


def draw_levels(axes: Axes, baselines: Any) -> None:
    """A line across the plot for each loss that counting alone achieves."""
    for name, dashes in (("uniform", ":"), ("unigram", "-."), ("bigram", "--")):
        level = getattr(baselines, name)
        axes.axhline(level, color=GREY, ls=dashes, lw=1, label=f"{name} {level:.2f}")


@styled
def loss_figure(
    history: Sequence[Sequence[float]],
    baselines: Any = None,
    turn: int | None = None,
    steps: int | None = None,
) -> Figure:
    """Both losses by step. `turn` marks a step, and `steps` leaves room for a run in progress."""
    at, train, val = zip(*history, strict=True)
    figure = Figure(figsize=(8, 3.5))
    figure.suptitle(f"Validation loss {val[-1]:.2f} after {at[-1]:,} steps")
    axes = figure.add_subplot(xlabel="step", ylabel="loss (nats per character)")
    axes.plot(at, train, ".-", color=BLUE, label="training")
    axes.plot(at, val, "x-", color=ORANGE, ms=4, label="validation")
    if baselines is not None:
        draw_levels(axes, baselines)
    if turn is not None:
        figure.suptitle(f"Validation loss is lowest at step {turn:,}")
        axes.axvline(turn, color=GREEN, label="the turn")
    axes.set_xlim(0, steps or max(at[-1], 1))
    figure.legend(loc="outside right center")
    return figure
