"""Timings that are taken inside a process of their own: `python -m benchmarks.inside NAME`."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def checks() -> dict[str, float]:
    """Each check on the reference answer, once and in order, as a learner meets them."""
    from gptcourse.catalog import exercises
    from gptcourse.checks import judge
    from gptcourse.work.modules import reference

    return {name: seconds(partial(judge, name, reference(name))) for name in exercises()}


def notebook(path: str) -> str:
    """What its cells print."""
    import nbformat

    from gptcourse.teaching.pages import execute

    execute(lesson := nbformat.read(path, as_version=4), Path(path))
    return "".join(out.get("text", "") for cell in lesson.cells for out in cell.get("outputs", []))


if __name__ == "__main__":
    timings: dict[str, Callable[..., object]] = {f.__name__: f for f in (checks, notebook)}
    print(json.dumps(timings[sys.argv[1]](*sys.argv[2:])))
