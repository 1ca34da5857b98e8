"""The picture of loss against time."""

from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks.training import NANOGPT_LOSS
from gptcourse.views.style import BLUE, GREY, ORANGE, styled


@styled
def draw(results: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(7, 3.8))
    figure.suptitle("Tiny Shakespeare on a CPU: each point is a finished run")
    axes = figure.add_subplot(xscale="log", xlabel="seconds", ylabel="validation loss")
    for kind, label, colour in (
        ("run", "gptcourse train", BLUE),
        ("baseline", "nanoGPT's CPU recipe", ORANGE),
    ):
        runs = [run for run in results if run.get("kind") == kind and run["plotted"]]
        if not runs:
            continue
        budgets = sorted({run.get("units", 1) for run in runs})
        groups = [[run for run in runs if run.get("units", 1) == units] for units in budgets]
        x, y = (
            [median(r[key] for r in group) for group in groups] for key in ("seconds", "val_loss")
        )
        axes.plot(x, y, "o-" if len(x) > 1 else "s", color=colour, label=label)
    axes.axhline(NANOGPT_LOSS, color=GREY, ls="--", lw=1, label="nanoGPT's published GPU result")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside lower center", ncols=2)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
