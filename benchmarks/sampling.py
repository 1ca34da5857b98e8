"""`gptcourse sample` beside the course's `generate`, on a briefly trained 10.8M classic model."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch

from benchmarks.inside import seconds
from benchmarks.rounding import cost, judged, token_by_token
from benchmarks.rows import Bench, verdict
from gptcourse.runs import load_run
from gptcourse.runs.sampling import cacheable
from gptcourse.text import load_corpus
from solutions.batching import split_data
from solutions.generation import generate

SIZES = "--n-layer", 6, "--n-head", 6, "--n-embd", 384, "--block-size", 256
TRAINING_SECONDS, TOKENS, TRIES, WINDOWS = 60, 500, 3, 8


def plain(folder: str) -> float:
    """The seconds that `generate` takes to write."""
    run = load_run(folder)
    return seconds(lambda: generate(run.model, run.encode("\n"), TOKENS))


@torch.no_grad()
def rounding(folder: str, text: str) -> tuple[float | None, list[float]]:
    """The model's validation loss, and what its sampler's weights cost on that split."""
    run = load_run(folder)
    unseen, length = split_data(run.encode(load_corpus(text).text)[0])[1], run.model.block_size + 1
    windows = torch.stack([part[:length] for part in unseen.tensor_split(WINDOWS)])
    inputs, quick = windows[:, :-1], cacheable(run.model, run.tokenizer.vocab_size)
    logits = torch.cat([token_by_token(quick, row[None])[0] for row in inputs])
    exact = run.model(inputs)[0].flatten(0, 1)
    return run.record.val_loss, cost(logits, exact, windows[:, 1:].flatten())


def command(folder: Path, *options: str) -> tuple[float, float]:
    """The seconds from the first character's arrival to the last one's, and of the process."""
    words = [sys.executable, "-m", "gptcourse", "sample", str(folder), "--tokens", str(TOKENS)]
    started = time.perf_counter()
    with subprocess.Popen([*words, *options], stdout=subprocess.PIPE, encoding="utf-8") as process:
        assert (out := process.stdout) is not None
        arrivals = [time.perf_counter() for _ in iter(lambda: out.read(1), "")]
    if process.returncode:
        raise RuntimeError(f"{words} failed.")
    return arrivals[-1] - arrivals[0], time.perf_counter() - started


def sampling(bench: Bench) -> None:
    folder, text = bench.scratch / "classic", bench.options.text
    options = "--model", "classic", "--device", "cpu", "--seconds", TRAINING_SECONDS, *SIZES
    bench.python("-m", "gptcourse", "train", text, "--out", folder, *options)
    loss, figures = json.loads(bench.python("-m", __name__, "rounding", folder, text)[0])
    bench.show("sample against float32", f"at a loss of {loss:.2f}: {judged(figures)}")
    printed, whole, _ = bench.python("-m", __name__, "plain", folder)
    ours, fp32 = (
        [median(each) for each in zip(*(command(folder, *flag) for _ in range(TRIES)), strict=True)]
        for flag in ([], ["--fp32"])
    )
    for i, (part, theirs) in enumerate({"writing": float(printed), "whole process": whole}.items()):
        line = (
            f"{ours[i]:.2f} s, with --fp32 {fp32[i]:.2f} s, generate {theirs:.1f} s: "
            f"{theirs / ours[i]:.1f} times as fast"
        )
        bench.show(f"sample, {part}", line + verdict(theirs >= 15 * ours[i], "15 times"))


ROWS = {"sampling": sampling}

if __name__ == "__main__":
    parts: dict[str, Callable[..., object]] = {"plain": plain, "rounding": rounding}
    print(json.dumps(parts[sys.argv[1]](*sys.argv[2:])))
