"""Looking through a model that has too many heads to draw them all."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import ipywidgets as widgets
import torch
from matplotlib.figure import Figure
from torch import Tensor

from gptcourse.errors import CourseError
from gptcourse.views.attention import attention_maps
from gptcourse.views.characters import as_typed, text_box
from gptcourse.views.output import explore, show
from gptcourse.views.style import styled, visible

MOST_TOKENS = 24  # any more and the labels touch


def every_head(model: Any, ids: list[int]) -> Tensor:
    """(n_layer, n_head, T, T): the attention weights of a GPT as it reads `ids`."""
    maps = torch.stack(attention_maps(model, ids, within=model))
    return maps.unflatten(0, (len(model.blocks), -1))


@styled
def plot_head_scores(title: str, scores: Tensor) -> None:
    """One square for each head. scores: (n_layer, n_head), from 0 to 1."""
    figure = Figure(figsize=(5, 3.8))
    figure.suptitle(title)
    axes = figure.add_subplot(xlabel="head", ylabel="layer")
    image = axes.imshow(scores.numpy(), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xticks=range(scores.shape[1]), yticks=range(scores.shape[0]))
    figure.colorbar(image, label="mean weight")
    show(figure)


@styled
def head_figure(title: str, weights: Tensor, tokens: Sequence[str]) -> Figure:
    figure = Figure(figsize=(6, 5.2))
    figure.suptitle(title)
    axes = figure.add_subplot(xlabel="takes from this one", ylabel="this token")
    image = axes.imshow(weights.numpy(), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    labels = [visible(token)[:16] for token in tokens]
    axes.set_xticks(range(len(labels)), labels, rotation=90)
    axes.set_yticks(range(len(labels)), labels)
    figure.colorbar(image, ticks=[0, 1], shrink=0.8)
    return figure


def explore_heads(model: Any, tokenizer: Any, phrase: str, layer: int, head: int) -> None:
    """One head at a time, on a phrase that the learner types."""

    @lru_cache(maxsize=1)  # moving a slider needs no new pass through the model
    def read(phrase: str) -> tuple[Tensor, list[str]]:
        if not (ids := tokenizer.encode(as_typed(phrase))[: min(MOST_TOKENS, model.block_size)]):
            raise CourseError("Type a phrase, and press Enter.")
        return every_head(model, ids), [tokenizer.decode([token]) for token in ids]

    def draw(phrase: str, layer: int, head: int) -> Figure:
        maps, tokens = read(phrase)
        return head_figure(f"Where head {head} of layer {layer} looks", maps[layer, head], tokens)

    explore(
        draw,
        phrase=text_box(phrase),
        layer=widgets.IntSlider(layer, min=0, max=len(model.blocks) - 1),
        head=widgets.IntSlider(head, min=0, max=len(model.blocks[0].sa.heads) - 1),
    )
