"""Training on a worse machine: one with a busy core, and one without bfloat16."""

import os
import subprocess
import sys
from unittest.mock import patch

from benchmarks.lessons import TRAINING, executed, worked
from benchmarks.rows import Bench

# Each of torch's libraries has its own way to be kept from AVX-512, and so from bfloat16.
AVX2 = dict.fromkeys(
    ("ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS", "FBGEMM_ENABLE_INSTRUCTIONS"), "AVX2"
) | {"ATEN_CPU_CAPABILITY": "avx2"}


def both(bench: Bench, condition: str) -> None:
    bench.show(f"1/20 unit, {condition}", bench.seeds(bench.options.text, 1 / 20, condition).line)
    executed(bench, worked(bench) / TRAINING, f", {condition}")


def busy(bench: Bench) -> None:
    assert bench.unit  # which is measured without the handicap
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            both(bench, "one core busy")
        finally:
            other.kill()


def avx2(bench: Bench) -> None:
    assert bench.unit
    with patch.dict(os.environ, AVX2):
        both(bench, "AVX2 only")


ROWS = {row.__name__: row for row in (busy, avx2)}
