"""What every row uses: fresh processes, the unit of time, and a log of the results."""

import json
import os
import sys
import tempfile
import time
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil


class Runs(NamedTuple):
    loss: float  # the median
    worst: float
    whole: float  # the median command, in units
    line: str


@dataclass
class Bench:
    options: Namespace
    scratch: Path
    results: Path

    def log(self, **figures: Any) -> None:
        with self.results.open("a", encoding="utf-8") as file:
            file.write(json.dumps(figures) + "\n")

    def show(self, label: str, line: str) -> None:
        self.log(row=label, line=line)
        print(f"{label:<32} {line}", flush=True)

    def python(self, *words: object) -> tuple[str, float, float]:
        """Runs a fresh interpreter. Returns its output, its seconds and its peak memory in GB."""
        variables = {name: value for name, value in os.environ.items() if "GPTCOURSE" not in name}
        variables["GPTCOURSE_WORK"] = str(self.scratch / "work")
        variables["GPTCOURSE_TEXT"] = str(self.options.text.resolve())
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            started, peak = time.perf_counter(), 0
            command = [sys.executable, *map(str, words)]
            process = psutil.Popen(command, stdout=out, stderr=errors, env=variables)
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, process.memory_info().rss)
                time.sleep(0.03)
            seconds = time.perf_counter() - started
            out.seek(0)
            errors.seek(0)
            if process.returncode:
                raise RuntimeError(f"{command} failed:\n{errors.read().decode(errors='replace')}")
            return out.read().decode(), seconds, peak / 1e9

    def baseline(self, text: Path) -> dict[str, float]:
        if self.options.baseline is None:
            raise ValueError("This row needs --baseline.")
        result = json.loads(self.python(self.options.baseline, text)[0])
        self.log(kind="baseline", plotted=text == self.options.text, **result)
        line = f"loss {result['val_loss']:.4f} in {result['seconds']:.1f} s"
        self.show(f"baseline, {text.name}", line)
        return result

    @cached_property
    def unit(self) -> float:
        return self.options.unit or self.baseline(self.options.text)["seconds"]

    def train(self, text: Path, *options: object) -> dict[str, Any]:
        out = Path(tempfile.mkdtemp(dir=self.scratch))
        command = ["-m", "gptcourse", "train", text, "--out", out, "--device", "cpu", *options]
        _, whole, peak = self.python(*command)
        record = json.loads((out / "run.json").read_bytes())
        figures = {"whole": whole, "peak": peak, "history": record["history"]}
        return {**record["training"]["result"], **figures, "plan": record["training"]["plan"]}

    def seeds(self, text: Path, units: float, kind: str = "run", least: int = 1) -> Runs:
        """One run for each seed. The plot has a line for each `kind` that it knows."""
        runs, seconds = [], units * self.unit
        for seed in range(max(least, self.options.seeds)):
            runs.append(self.train(text, "--seconds", seconds, "--seed", seed))
            plotted = text == self.options.text
            self.log(kind=kind, plotted=plotted, units=units, **runs[-1])
            print(f"  {units:g} units, seed {seed}: {runs[-1]['val_loss']:.4f}", file=sys.stderr)
        loss, whole, steps = (
            median(r[key] for r in runs) for key in ("val_loss", "whole", "steps")
        )
        each, plan = " ".join(f"{run['val_loss']:.4f}" for run in runs), runs[0]["plan"]
        line = (
            f"loss {loss:.4f} ({each}), --seconds {seconds:.1f}, whole command {whole:.1f} s "
            f"({whole / self.unit:.3f} units), {plan['n_layer']} x {plan['n_embd']}, "
            f"{steps:.0f} steps, peak {max(run['peak'] for run in runs):.2f} GB"
        )
        return Runs(loss, max(run["val_loss"] for run in runs), whole / self.unit, line)


def verdict(met: bool, target: str) -> str:
    return f"; target {target}: {'met' if met else 'MISSED'}"
