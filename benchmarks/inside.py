"""Timings that are taken inside a process of their own: `python -m benchmarks.inside NAME`."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def sampling() -> list[float]:
    """The course's `generate`, then the cached sampler with its folding. Weights are random."""
    import torch

    from gptcourse.runs.sampling import write
    from solutions.generation import generate
    from solutions.model import GPT
    from solutions.tokenizer import CharTokenizer

    tokenizer = CharTokenizer("".join(map(chr, range(32, 97))))
    model, idx = GPT(tokenizer.vocab_size).eval(), torch.zeros(1, 1, dtype=torch.long)
    plain = seconds(lambda: generate(model, idx, 500))
    return [plain, median(seconds(lambda: list(write(model, tokenizer, idx, 500))) for _ in "123")]


def checks() -> dict[str, float]:
    """Each check on the reference answer, once and in order, as a learner meets them."""
    from gptcourse.catalog import exercises
    from gptcourse.checks import judge
    from gptcourse.work.modules import reference

    return {name: seconds(partial(judge, name, reference(name))) for name in exercises()}


def notebook(path: str) -> None:
    import nbformat

    from gptcourse.teaching.pages import execute

    execute(nbformat.read(path, as_version=4), Path(path))


if __name__ == "__main__":
    timings: dict[str, Callable[..., object]] = {
        f.__name__: f for f in (sampling, checks, notebook)
    }
    print(json.dumps(timings[sys.argv[1]](*sys.argv[2:])))
