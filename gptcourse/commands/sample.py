"""`gptcourse sample`: streams a trained model's text, and nothing else, to standard output."""

import argparse
import sys
from contextlib import redirect_stdout

import torch

from gptcourse.commands.piping import until_the_reader_leaves
from gptcourse.errors import CourseError
from gptcourse.quotes import fit_quotes
from gptcourse.runs import load_run, pick_device
from gptcourse.runs.choosing import saved_runs
from gptcourse.runs.options import number, prompt
from gptcourse.runs.placing import device_for, the_model
from gptcourse.runs.sampling import write
from gptcourse.work import load_source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", metavar="DIR", help="a run (default: the newest)")
    add("--prompt", type=prompt, default="", metavar="S", help=r"text to continue; \n is a newline")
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
    add("--fp32", action="store_true", help="never round a large model's weights to 8 bits; slower")
    add("--device", default="cpu", help="cpu, cuda, mps, ... (cpu)")


def run(arguments: argparse.Namespace) -> None:
    with redirect_stdout(sys.stderr):
        folder = arguments.folder or next(iter(saved_runs()), None)
        if folder is None:
            raise CourseError("There is no run yet. Make one with `gptcourse train`.")
        saved, device = load_run(folder), pick_device(arguments.device)
        if source := saved.record.source:
            device = device_for(load_source(source).__source__, device, the_model)
    start = fit_quotes(arguments.prompt, saved.tokenizer.chars)
    idx, model = saved.encode(start), saved.model.to(device)
    torch.manual_seed(torch.seed() if arguments.seed is None else arguments.seed)
    # Dividing by less than this would overflow, and differs from 0 in nothing else.
    temperature = arguments.temperature if arguments.temperature > 1e-30 else 0.0
    options = arguments.tokens, temperature, arguments.top_k, arguments.fp32
    with until_the_reader_leaves():
        print(start, end="")
        for char in write(model, saved.tokenizer, idx, *options):
            print(char, end="", flush=True)
    if sys.stdout.isatty():
        print()
