"""The controls of sampling, beside the next character's distribution or the text they give."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
import torch
from matplotlib.figure import Figure

from gptcourse.cores import cores
from gptcourse.views.characters import as_typed, encode_typed, text_box
from gptcourse.views.charts import draw_bars
from gptcourse.views.output import explore, verbatim
from gptcourse.views.style import ORANGE, styled, visible
from solutions.tokenizer import CharTokenizer

DRAWS = 1000
TOP_K = {str(k): k for k in (1, 2, 3, 5, 10, 20)} | {"off": None}


def controls(prompt: str, temperature: float) -> dict[str, widgets.ValueWidget]:
    return {
        "prompt": text_box(prompt),
        "temperature": widgets.FloatSlider(temperature, min=0.0, max=3.0, step=0.1),
        "top_k": widgets.SelectionSlider(options=list(TOP_K), value="off"),
    }


def explore_sampling(
    model: Any, tokenizer: CharTokenizer, sample_next: Callable[..., torch.Tensor], prompt: str
) -> None:
    """What `sample_next` really draws, against what the model predicted."""

    @styled
    def draw(prompt: str, temperature: float, top_k: str) -> Figure:
        ids = encode_typed(tokenizer, as_typed(prompt))[-model.block_size :]
        with torch.no_grad():
            logits = model(torch.tensor([ids]))[0][:, -1]  # (1, vocab_size)
        draws = sample_next(logits.repeat(DRAWS, 1), temperature, TOP_K[top_k])
        shares = draws.flatten().bincount(minlength=tokenizer.vocab_size) / DRAWS
        probs, likeliest = logits[0].softmax(dim=-1).topk(min(20, tokenizer.vocab_size))
        figure = Figure(figsize=(8, 3))
        ending = visible(tokenizer.decode(ids[-20:]))
        figure.suptitle(f"After {ending}: {DRAWS:,} draws, {shares.count_nonzero()} different")
        axes = figure.add_subplot(ylabel="share of draws", ylim=(0, 1.03))
        draw_bars(axes, tokenizer.decode(likeliest.tolist()), shares[likeliest].tolist())
        axes.plot(probs.tolist(), "o", color=ORANGE, ms=5)
        axes.legend([axes.lines[0], axes.patches[0]], ["the model's probability", "what was drawn"])
        return figure

    explore(draw, **controls(prompt, temperature=1.0))


def playground(write: Callable[..., str], tokenizer: CharTokenizer, prompt: str) -> None:
    """What `write(prompt, length, seed, temperature=, top_k=)` returns, as its settings change."""

    @cores.sharing()
    def draw(prompt: str, temperature: float, top_k: str, length: int, seed: int) -> str:
        prompt = tokenizer.decode(encode_typed(tokenizer, as_typed(prompt)))
        return verbatim(write(prompt, length, seed, temperature=temperature, top_k=TOP_K[top_k]))

    explore(
        draw,
        **controls(prompt, temperature=0.8),
        length=widgets.IntSlider(200, min=50, max=600, step=50),
        seed=widgets.IntSlider(0, min=0, max=20),
    )
