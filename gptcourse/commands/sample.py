"""`gptcourse sample`: streams a trained model's text, and nothing else, to standard output."""

import argparse
import os
import sys

import torch

from gptcourse.errors import CourseError
from gptcourse.runs import load_run, pick_device
from gptcourse.runs.choosing import newest_first
from gptcourse.runs.options import number
from gptcourse.runs.sampling import write


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", metavar="DIR", help="a run (default: the newest in my_work/runs)")
    add("--prompt", default="", metavar="S", help="the text to continue")
    add("--tokens", type=number(int, 0), default=500, metavar="N", help="how many to write (500)")
    add(
        "--temperature",
        type=number(float, 0),
        default=1.0,
        metavar="T",
        help="lower is safer, and 0 always takes the likeliest character (1)",
    )
    add("--top-k", type=number(int, 1), metavar="K", help="choose among the K likeliest only")
    add("--seed", type=number(int, 0), metavar="N", help="the same seed gives the same text")
    add("--device", default="cpu", help="cpu, cuda, mps, ... (cpu)")


def run(arguments: argparse.Namespace) -> None:
    folder = arguments.folder or next(iter(newest_first()), None)
    if folder is None:
        raise CourseError("There is no run yet. Make one with `gptcourse train`.")
    saved = load_run(folder)
    idx, model = saved.encode(arguments.prompt), saved.model.to(pick_device(arguments.device))
    torch.manual_seed(torch.seed() if arguments.seed is None else arguments.seed)
    # Dividing by less than this would overflow, and differs from 0 in nothing else.
    temperature = arguments.temperature if arguments.temperature > 1e-30 else 0.0
    try:
        print(arguments.prompt, end="")
        for char in write(
            model, saved.tokenizer, idx, arguments.tokens, temperature, arguments.top_k
        ):
            print(char, end="", flush=True)
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if sys.stdout.isatty():
        print()
