"""Pictures of attention weights."""

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptcourse.errors import CourseError
from gptcourse.views.characters import as_typed, encode_typed, text_box
from gptcourse.views.charts import heatmaps
from gptcourse.views.output import explore, show
from gptcourse.views.style import BLUE, ORANGE, styled
from solutions.attention import attention_scores, causal_softmax
from solutions.tokenizer import CharTokenizer

LONGEST_PHRASE = 20  # any longer and the labels touch


def plot_weights(title: str, panels: dict[str, Tensor], labels: Sequence[str] = ()) -> None:
    """(T, T) weight matrices side by side. Positions are numbered unless `labels` names them."""
    positions = range(len(next(iter(panels.values()))))
    show(heatmaps(title, panels, labels or [str(t) for t in positions]))


def show_comparison(yours: Tensor, expected: Tensor) -> None:
    plot_weights("Where your weights differ", {"yours": yours, "expected": expected})


def weights_behind(head: Any, x: Tensor, output: Tensor) -> Tensor:
    """The weights that a head used, recomputed and verified against what it returned."""
    scores = attention_scores(head.query(x), head.key(x))
    # A head may give queries and keys each other's jobs, and one lesson removes the mask.
    for weights in (causal_softmax(scores), causal_softmax(scores.mT), scores.softmax(dim=-1)):
        if torch.allclose(weights @ head.value(x), output, atol=1e-3, rtol=1e-3):
            return weights[0]
    raise CourseError("This head's output doesn't follow from its weights: run check(Head).")


@torch.no_grad()
def attention_maps(model: nn.Module, ids: list[int], within: nn.Module) -> list[Tensor]:
    """The (T, T) weights of each head inside `within`, while `model` reads `ids`."""
    heads = [part for part in within.modules() if hasattr(part, "query")]
    maps: dict[nn.Module, Tensor] = {}

    def record(head: nn.Module, args: Any, kwargs: Any, output: Tensor) -> None:
        maps[head] = weights_behind(head, [*args, *kwargs.values()][0], output)

    hooks = [head.register_forward_hook(record, with_kwargs=True) for head in heads]
    was_training = model.training
    try:
        model.eval()(torch.tensor([ids], device=next(model.parameters()).device))
    finally:
        model.train(was_training)
        for hook in hooks:
            hook.remove()
    if len(maps) < len(heads):
        raise CourseError("This model never calls its heads as head(x), so they can't be watched.")
    return [maps[head] for head in heads]


def explore_attention(models: dict[str, Any], tokenizer: CharTokenizer, phrase: str) -> None:
    """Every head of each model, on a phrase that the learner types."""
    limit = min(LONGEST_PHRASE, *(model.block_size for model in models.values()))

    def draw(phrase: str) -> Figure:
        ids = encode_typed(tokenizer, as_typed(phrase)[:limit])
        panels: dict[str, Tensor] = {}
        for name, model in models.items():
            maps = attention_maps(model, ids, within=model)
            panels |= {name if len(maps) == 1 else f"{name} {i}": m for i, m in enumerate(maps)}
        title = f"Where each position looks ({limit} characters at most)"
        return heatmaps(title, panels, tokenizer.decode(ids))

    explore(draw, phrase=text_box(phrase[:limit]))


def layer_figure(model: Any, tokenizer: CharTokenizer, phrase: str, layer: int) -> Figure:
    ids = encode_typed(tokenizer, phrase[: min(LONGEST_PHRASE, model.block_size)])
    maps = attention_maps(model, ids, within=model.blocks[layer])
    panels = {f"head {i}": weights for i, weights in enumerate(maps)}
    return heatmaps(f"Where the heads of layer {layer} look", panels, tokenizer.decode(ids))


def explore_layers(model: Any, tokenizer: CharTokenizer, phrase: str) -> None:
    """The heads of one layer of a GPT at a time."""
    explore(
        lambda phrase, layer: layer_figure(model, tokenizer, as_typed(phrase), layer),
        phrase=text_box(phrase),
        layer=widgets.IntSlider(0, min=0, max=len(model.blocks) - 1),
    )


def explore_score_spread(scaled_scores: Callable[[Tensor, Tensor], Tensor]) -> None:
    """One row of weights from random queries and keys, with and without the scale."""

    @styled
    def draw(head_size: int) -> Figure:
        q, k = torch.randn(2, 50, 8, head_size, generator=torch.Generator().manual_seed(0))
        figure = Figure(figsize=(8, 2.8))
        figure.suptitle(f"A typical row of weights at head_size = {head_size}")
        cases = (("not scaled", q @ k.mT, ORANGE), ("scaled", scaled_scores(q, k), BLUE))
        for axes, (name, scores, colour) in zip(figure.subplots(1, 2), cases, strict=True):
            row = scores.softmax(dim=-1).sort(descending=True).values.mean(dim=(0, 1))
            axes.bar(range(1, 9), row.tolist(), color=colour)
            axes.set(title=f"{name}: the largest takes {row[0]:.0%}", ylim=(0, 1))
            axes.set(xlabel="the 8 positions, from largest weight to smallest", ylabel="weight")
        return figure

    explore(draw, head_size=widgets.SelectionSlider(options=[2, 4, 16, 64, 256, 1024], value=256))
