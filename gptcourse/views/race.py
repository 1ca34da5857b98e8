"""The speedrun's pictures."""

from collections.abc import Callable, Mapping, Sequence

import ipywidgets as widgets
import matplotlib
import torch
from matplotlib.figure import Figure
from torch import Tensor

from gptcourse.views.output import explore, show
from gptcourse.views.style import styled
from solutions.extras.modern import rotary_angles


@styled
def plot_race(curves: Mapping[str, tuple[Sequence[float], Sequence[float]]]) -> None:
    """Each entry's losses against its seconds, from light to dark in the order of entry."""
    figure = Figure(figsize=(8, 4.2))
    figure.suptitle("The same seconds, with one more change on each line")
    axes = figure.add_subplot(xlabel="seconds of training", ylabel="validation loss (estimated)")
    for i, (name, (seconds, losses)) in enumerate(curves.items()):
        colour = matplotlib.colormaps["viridis"](0.9 * (1 - i / max(1, len(curves) - 1)))
        label = f"{losses[-1]:.3f}  {name}"
        axes.plot(seconds, losses, c=colour, marker="osD^v"[i % 5], ms=4, lw=1.3, label=label)
    axes.set_xlim(left=0)
    figure.legend(loc="outside right center")
    show(figure)


def explore_rotation(rotate: Callable[[Tensor, Tensor, Tensor], Tensor]) -> None:
    """The scores of one vector against itself, turned to every pair of positions."""

    @styled
    def draw(pairs: int) -> Figure:
        angles = rotary_angles(32, 2 * pairs)
        turned = rotate(torch.ones_like(angles), angles.cos(), angles.sin())
        scores = turned @ turned.mT / (2 * pairs)
        figure = Figure(figsize=(5, 3.6))
        figure.suptitle("The score depends only on the distance")
        axes = figure.add_subplot(xlabel="the key's position", ylabel="the query's position")
        image = axes.imshow(scores.numpy(), cmap="RdBu", vmin=-1, vmax=1, interpolation="none")
        figure.colorbar(image, ticks=[-1, 0, 1], label="score, as a share of the largest")
        return figure

    explore(draw, pairs=widgets.SelectionSlider(options=[1, 2, 4, 8, 32], value=8))
