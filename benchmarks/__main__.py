"""Times the course beside a baseline. docs/performance.md explains the rows."""

import argparse
import json
import platform
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import (
    chat,
    gpu,
    handicaps,
    lessons,
    page,
    peft_race,
    rewards,
    sampling,
    training,
    tuning,
)
from benchmarks.plot import draw
from benchmarks.rows import Bench

CHECKOUT = Path(__file__).resolve().parents[1]
PARTS = training, lessons, handicaps, sampling, chat, tuning, peft_race, rewards, gpu
ROWS = {name: row for part in PARTS for name, row in part.ROWS.items()} | {"page": page.page}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--baseline", type=Path, help="a script that runs nanoGPT's CPU recipe and prints JSON")
    add("--text", type=Path, required=True, help="Tiny Shakespeare")
    add("--other-text", type=Path, help="another text of about 1 MB")
    add("--seeds", type=int, default=3, help="runs for each median (3)")
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help=", ".join(ROWS))
    add("--unit", type=float, metavar="SECONDS", help="take this as the unit, and don't measure it")
    add("--nanogpt-seconds", type=float, metavar="N", help="on this GPU, to its best checkpoint")
    add("--nanogpt-rate", type=float, metavar="N", help="its tokens a second on this GPU")
    add("--llama-bench", type=Path, metavar="FILE", help="llama.cpp's program, for the chat row")
    add("--gguf", type=Path, metavar="FILE", help="SmolLM2-135M-Instruct in its Q8_0 format")
    add("--results", type=Path, help="the file to append to (a new one under build/)")
    add("--plot", type=Path, default=CHECKOUT / "docs/images/loss-against-time.png")
    arguments = parser.parse_args()
    peers = arguments.baseline, arguments.llama_bench, arguments.gguf
    for path in (*peers, arguments.text, arguments.other_text):
        if path and not path.is_file():
            parser.error(f"{path} is not a file")
    if arguments.seeds < 1:
        parser.error("--seeds must be 1 or more")
    return arguments


def main() -> int:
    arguments = parse()
    results = arguments.results or CHECKOUT / "build" / time.strftime("bench-%Y%m%d-%H%M%S.jsonl")
    results.parent.mkdir(parents=True, exist_ok=True)
    print(f"{platform.platform()}. Each result is appended to {results}", flush=True)
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments, Path(scratch), results)
        for name in arguments.rows:
            try:
                ROWS[name](bench)
            except Exception:  # the rows that remain are worth having
                traceback.print_exc()
                failed.append(name)
    if results.exists() and {"short", "half", "1", "2"} <= set(arguments.rows):
        lines = results.read_text(encoding="utf-8").splitlines()
        draw([json.loads(line) for line in lines], arguments.plot)
    if failed:
        print(f"These rows failed: {', '.join(failed)}.", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    raise SystemExit(main())
