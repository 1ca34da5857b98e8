"""Training and sampling on a worse machine: one with a busy core, and one without bfloat16."""

import os
import subprocess
import sys
import tempfile
from unittest.mock import patch

from benchmarks.chat import QUESTION
from benchmarks.lessons import TRAINING, executed, worked
from benchmarks.rows import Bench
from gptcourse.assistant.loading import INSTRUCT, locate

SIZES = "--n-layer", 3, "--n-embd", 128, "--block-size", 256  # as in a default run
# Each of torch's libraries has its own way to be kept from AVX-512, and so from bfloat16.
AVX2 = dict.fromkeys(
    ("ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS", "FBGEMM_ENABLE_INSTRUCTIONS"), "AVX2"
) | {"ATEN_CPU_CAPABILITY": "avx2"}


def both(bench: Bench, condition: str) -> None:
    bench.show(f"1/20 unit, {condition}", bench.seeds(bench.options.text, 1 / 20, condition).line)
    executed(bench, worked(bench) / TRAINING, f", {condition}")


def commands(bench: Bench, condition: str) -> None:
    """Whole commands that have a fixed amount of work."""
    run = tempfile.mkdtemp(dir=bench.scratch)
    train = "train", bench.options.text, "--out", run, "--device", "cpu", "--steps", 200, *SIZES
    chat = "chat", "--prompt", QUESTION[0]["content"], "--temperature", 0, "--tokens", 96
    locate(INSTRUCT)  # so that no download is timed
    for words in (train, ("sample", run), chat):
        bench.show(
            f"{words[0]}, {condition}", f"{bench.python('-m', 'gptcourse', *words)[1]:.1f} s"
        )


def busy(bench: Bench) -> None:
    assert bench.unit  # which is measured without the handicap
    commands(bench, "idle")
    # In a session of its own, as another program would be: Linux shares cores out by session.
    with subprocess.Popen([sys.executable, "-c", "while 1: pass"], start_new_session=True) as other:
        try:
            both(bench, "one core busy")
            commands(bench, "one core busy")
        finally:
            other.kill()


def avx2(bench: Bench) -> None:
    assert bench.unit
    with patch.dict(os.environ, AVX2):
        both(bench, "AVX2 only")


ROWS = {row.__name__: row for row in (busy, avx2)}
