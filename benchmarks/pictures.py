"""Draws the README's picture from a run of notebook 6: `python -m benchmarks.pictures [RUN]`."""

import argparse
import math
import textwrap
from pathlib import Path

from matplotlib.figure import Figure
from torch import Tensor

from gptcourse.checks import judge
from gptcourse.lessons.demos import trained_run
from gptcourse.lessons.sizing import example_phrase
from gptcourse.runs import baselines, load_run
from gptcourse.text import load_text, token_ids
from gptcourse.tutor import CheckFailed
from gptcourse.views.attention import attention_maps
from gptcourse.views.charts import draw_heatmap
from gptcourse.views.curves import draw_history, draw_levels
from gptcourse.views.style import styled
from solutions.batching import split_data

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "overview.png"


def softmax_over_the_wrong_axis(scores: Tensor) -> Tensor:
    future = scores.new_ones(scores.shape[-2:]).triu(1) == 1
    return scores.masked_fill(future, -math.inf).softmax(dim=-2)


def named_mistake() -> str:
    verdict = judge("causal_softmax", softmax_over_the_wrong_axis)
    lines = str(CheckFailed("causal_softmax", verdict.message, verdict.diagnosis)).splitlines()
    return "\n".join(textwrap.fill(line, 50, subsequent_indent="  ") for line in lines)


@styled
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", help="trained on the course's text (default: the best)")
    folder, text = parser.parse_args().run, load_text()
    run = load_run(folder) if folder else trained_run(text)
    phrase = example_phrase(text)[: run.model.block_size]
    maps = attention_maps(run.model, run.tokenizer.encode(phrase), within=run.model)
    # The head that puts the most weight on spaces shows more than a stripe does.
    spaces = [i for i, char in enumerate(phrase) if char.isspace()]
    weights = max(maps, key=lambda weights: weights[:, spaces].sum().item())

    figure = Figure(figsize=(12, 3.6))
    heatmap, curve, mistake = figure.subplots(1, 3, width_ratios=[1, 1.2, 1.35])
    draw_heatmap(heatmap, weights, phrase, top=1.0)
    heatmap.set_title("See where your heads look")
    draw_history(curve, run.history)
    draw_levels(curve, baselines(*split_data(token_ids(text)[1]), run.tokenizer.vocab_size))
    curve.set_title("Train your own GPT on a laptop")
    curve.legend(loc="upper right", frameon=True, framealpha=1)
    mistake.set_title("Get told what is wrong")
    mistake.set(xticks=[], yticks=[], facecolor="#fff0f0", frame_on=True)
    mistake.spines[:].set_visible(False)
    mistake.text(0.03, 0.5, named_mistake(), family="monospace", va="center", linespacing=1.4)
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=130)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
