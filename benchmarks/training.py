"""`gptcourse train` on a CPU, beside nanoGPT's CPU recipe."""

from collections.abc import Callable
from functools import partial

from benchmarks.rows import Bench, verdict

NANOGPT_LOSS = 1.4697  # as published for its GPU recipe


def short(bench: Bench) -> None:
    runs = bench.seeds(bench.options.text, 1 / 20, least=8)
    met = runs.loss <= 1.75 and runs.worst <= 1.85 and runs.whole <= 0.1
    bench.show("1/20 unit", runs.line + verdict(met, "1.75, none above 1.85, in 1/10 unit"))


def budget(units: float, target: float, bench: Bench) -> None:
    runs = bench.seeds(bench.options.text, units)
    bench.show(f"{units:g} units", runs.line + verdict(runs.loss <= target, f"loss {target}"))


def other(bench: Bench) -> None:
    if bench.options.other_text is None:
        bench.show("other text", "not measured: it needs --other-text")
        return
    target = bench.baseline(bench.options.other_text)["val_loss"]
    runs = bench.seeds(bench.options.other_text, 1 / 40, least=5)
    met = runs.loss <= target
    bench.show("1/40 unit, other text", runs.line + verdict(met, "the baseline's loss"))


def default(bench: Bench) -> None:
    run = bench.train(bench.options.text)
    line = (
        f"loss {run['val_loss']:.4f}, whole command {run['whole']:.1f} s, peak {run['peak']:.2f} GB"
    )
    bench.show("default run", line + verdict(run["peak"] <= 1.5, "1.5 GB"))


def large(bench: Bench) -> None:
    """One step, so that nearly all the time goes on starting and finishing."""
    raw, path = bench.options.text.read_bytes(), bench.scratch / "large.txt"
    for megabytes in (1, 10, 100):
        path.write_bytes(raw * max(1, round(megabytes * 1e6 / len(raw))))
        run = bench.train(path, "--steps", 1)
        bench.show(
            f"--steps 1 on {megabytes} MB", f"{run['whole']:.1f} s, peak {run['peak']:.2f} GB"
        )


ROWS: dict[str, Callable[[Bench], None]] = {
    "short": short,
    "half": partial(budget, 0.5, NANOGPT_LOSS),
    "1": partial(budget, 1, NANOGPT_LOSS),
    "2": partial(budget, 2, 1.415),
    **{row.__name__: row for row in (other, default, large)},
}
