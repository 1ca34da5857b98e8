"""The two drawings that the other views are made of: labelled bars and labelled heatmaps."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from gptcourse.views.style import BLUE, styled, visible


def draw_bars(axes: Axes, labels: Sequence[str], heights: Sequence[float]) -> None:
    axes.bar(range(len(heights)), heights, color=BLUE)
    axes.set_xticks(range(len(labels)), [visible(label) for label in labels])
    axes.tick_params(axis="x", length=0)


def draw_heatmap(axes: Axes, matrix: Tensor, labels: Sequence[str], top: float) -> None:
    values = matrix.detach().cpu().double()
    axes.imshow(values.numpy(), cmap="Blues", vmin=0, vmax=top, interpolation="none")
    # Plain texts, because hundreds of real ticks make a slider lag.
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#bbbbbb")
    edge = len(labels) - 0.5
    for i, label in enumerate(map(visible, labels)):
        axes.text(i, edge * 1.015, label, ha="center", va="top", size=9, in_layout=False)
        axes.text(-0.5 - edge * 0.035, i, label, ha="center", va="center", size=9, in_layout=False)
    if len(labels) <= 8:
        for row, numbers in enumerate(values.tolist()):
            for column, number in enumerate(numbers):
                colour = "white" if number > 0.6 * top else "black"
                axes.text(column, row, f"{number:.2f}", ha="center", va="center", c=colour, size=8)


@styled
def heatmaps(
    title: str,
    panels: dict[str, Tensor],
    labels: Sequence[str],
    rows: str = "this position",
    columns: str = "takes from this one",
    top: float = 1.0,
) -> Figure:
    """Square matrices side by side, on one colour scale from 0 to `top`."""
    across = min(len(panels), 2 if len(panels) == 4 else 3)
    down = -(-len(panels) // across)
    side = 3.0 if across == 3 else 3.6
    figure = Figure(figsize=(side * across + 0.8, (side + 0.1) * down + 0.2))
    figure.suptitle(title)
    for i, (name, matrix) in enumerate(panels.items()):
        axes = figure.add_subplot(down, across, i + 1, title=name)
        draw_heatmap(axes, matrix, labels, top)
        axes.set_xlabel(columns, labelpad=16)
        axes.set_ylabel(rows if i % across == 0 else " ", labelpad=16)
    figure.colorbar(axes.images[0], ax=figure.axes, shrink=0.7 / down, pad=0.02, ticks=[0, top])
    return figure
