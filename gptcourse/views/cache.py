"""Which part of the attention matrix a call with a cache still computes."""

from collections.abc import Callable

import ipywidgets as widgets
import torch
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from torch import Tensor

from gptcourse.views.output import explore
from gptcourse.views.style import BLUE, ORANGE, styled


def explore_cache_mask(future_mask: Callable[[Tensor, Tensor], Tensor]) -> None:
    """The rows that `future_mask` gives, under those that earlier calls dealt with."""

    @styled
    def draw(cached: int, new: int) -> Figure:
        S = cached + new
        cells = torch.ones(S, S).tril()  # 0: never needed, 1: done earlier, 2: seen, 3: hidden
        q, k = torch.zeros(1, 1, new, 1), torch.zeros(1, 1, S, 1)
        cells[cached:] = 2 + future_mask(q, k).isinf()
        figure = Figure(figsize=(5.5, 3.6))
        figure.suptitle(f"T = {new} new queries against S = {S} keys")
        axes = figure.add_subplot(xlabel="key", ylabel="query", aspect="equal")
        colours = ListedColormap(["white", "#dddddd", BLUE, ORANGE])
        edges = [position - 0.5 for position in range(S + 1)]
        axes.pcolormesh(edges, edges, cells.numpy(), cmap=colours, vmin=0, vmax=3, ec="white")
        axes.set(xticks=range(S), yticks=range(S), ylim=(S - 0.5, -0.5))
        for row, column in (cells == 3).nonzero().tolist():
            axes.text(column, row, "−∞", ha="center", va="center", c="white", size=8)
        return figure

    explore(draw, cached=widgets.IntSlider(5, min=0, max=8), new=widgets.IntSlider(3, min=1, max=5))
