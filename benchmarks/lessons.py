"""What a learner waits for: the import, the checks and the worked notebooks."""

import json
import re
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.rows import Bench, verdict

TRAINING = "06_training.ipynb"


def imports(bench: Bench) -> None:
    for module in ("torch", "helpers"):
        seconds = median(bench.python("-c", f"import {module}")[1] for _ in range(3))
        bench.show(f"import {module}", f"{seconds:.2f} s")


def checks(bench: Bench) -> None:
    for name, seconds in json.loads(bench.python("-m", "benchmarks.inside", "checks")[0]).items():
        bench.show(f"check({name})", f"{seconds:.3f} s")


def worked(bench: Bench) -> Path:
    folder = Path(tempfile.mkdtemp(dir=bench.scratch))
    bench.python("-m", "gptcourse", "worked", folder)
    return folder


def executed(bench: Bench, path: Path, condition: str = "") -> None:
    printed, seconds, _ = bench.python("-m", "benchmarks.inside", "notebook", path)
    line = f"{seconds:.1f} s"
    if path.name == TRAINING:
        loss = float(re.findall(r"your GPT +loss ([\d.]+)", printed)[0])
        units = seconds / bench.unit
        line += f" ({units:.2f} units), loss {loss:.3f}"
        if not condition:
            line += verdict(round(loss, 2) <= 1.59 and units <= 1, "1.59 in 1 unit")
    bench.show(path.name + condition, line)


def notebooks(bench: Bench) -> None:
    """The seven, in order, since the last one samples from the run of the one before."""
    for path in sorted(worked(bench).glob("*.ipynb")):
        executed(bench, path)


def follow_ups(bench: Bench) -> None:
    for path in sorted(worked(bench).glob("*/*.ipynb")):
        executed(bench, path)


ROWS = {row.__name__: row for row in (imports, checks, notebooks, follow_ups)}
