import argparse
import copy
import hashlib
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy
import torch
from torch.optim.lr_scheduler import LambdaLR

from solutions.batching import get_batch, split_data
from solutions.generation import generate
from solutions.model import GPT, count_parameters
from solutions.tokenizer import CharTokenizer, build_vocab
from solutions.training import train

# What `train` does unless an option says otherwise.
SIZES: dict[str, Any] = {"n_layer": 3, "n_head": 3, "n_embd": 96, "block_size": 64, "dropout": 0.0}
ADAMW: dict[str, Any] = {"lr": 0.006, "betas": (0.9, 0.99), "weight_decay": 0.1}
LOOP = {"steps": 2000, "batch_size": 32, "eval_every": 125, "eval_iters": 8}
SEED = 0

# Pairs of (share of the run done, share of the learning rate). Straight lines join them.
SCHEDULE = [(0.0, 0.01), (0.05, 1.0), (0.4, 1.0), (1.0, 0.0)]

# Of the text that models/1.pt learned.
TEXT_SHA256 = ""

# Estimates of the loss that differ by less than this are taken to be the same.
NOISE = 0.05

MODELS = Path(__file__).parent / "models"


def newest_model() -> int:
    """Models are numbered from 1, so that training never overwrites one. 0 means none."""
    numbers = [int(path.stem) for path in MODELS.glob("*.pt") if path.stem.isdecimal()]
    return max(numbers, default=0)


def save_model(weights: dict, config: dict, chars: str) -> Path:
    """Weights mean nothing without the model's sizes and its characters, so all three are saved."""
    MODELS.mkdir(exist_ok=True)
    path = MODELS / f"{newest_model() + 1}.pt"
    torch.save({"config": config, "chars": chars, "weights": weights}, path)
    return path


def load_model(path: Path) -> tuple[GPT, str]:
    """The model that `save_model` saved, and its characters."""
    with path.open("rb") as file:
        try:
            saved = torch.load(file, map_location="cpu", weights_only=True)
            model = GPT(**saved["config"])
            model.load_state_dict(saved["weights"])
            return model, saved["chars"]
        except Exception:
            raise ValueError(f"{path} is not a model that this program saved.") from None


def read_text(path: Path) -> str:
    text = path.read_text(encoding="utf-8-sig")
    if len(text) < 500:
        raise ValueError(f"{path} is too short to train on: it needs 500 characters.")
    if TEXT_SHA256 and hashlib.sha256(text.encode()).hexdigest() != TEXT_SHA256:
        print(f"{path} is not the text that models/1.pt learned, so the losses will differ.")
    return text


def fit(model: GPT, train_data: Any, val_data: Any, args: argparse.Namespace) -> tuple[int, dict]:
    """Trains the model. Returns the last step before any overfitting, and the weights it had."""

    def rate_factor(step: int) -> float:
        done, factors = zip(*SCHEDULE, strict=True)
        return float(numpy.interp(step / args.steps, done, factors))

    optimizer = torch.optim.AdamW(model.parameters(), **{**ADAMW, "lr": args.lr}, fused=True)
    scheduler = LambdaLR(optimizer, rate_factor)
    loop = {name: getattr(args, name) for name in LOOP}
    rows = train(model, optimizer, train_data, val_data, **loop, scheduler=scheduler)

    lowest, kept = float("inf"), (0, model.state_dict())
    with suppress(KeyboardInterrupt):  # Ctrl-C ends the training, and the weights are still saved
        for step, train_loss, val_loss in rows:
            print(f"step {step:5}   train loss {train_loss:.3f}   validation loss {val_loss:.3f}")
            lowest = min(lowest, val_loss)
            if val_loss < lowest + NOISE:
                kept = step, copy.deepcopy(model.state_dict())
    return kept


def train_command(args: argparse.Namespace) -> None:
    if args.n_embd % args.n_head:
        raise ValueError("--n-embd must be a multiple of --n-head.")
    text = read_text(args.text)
    tokenizer = CharTokenizer(text)
    data = torch.as_tensor(tokenizer.encode(text), device=args.device)
    train_data, val_data = split_data(data)
    x, _ = get_batch(train_data, 1, 1)

    config = {name: getattr(args, name) for name in SIZES}
    config["vocab_size"] = tokenizer.vocab_size
    config["block_size"] = min(args.block_size, len(val_data) // 2)
    torch.manual_seed(args.seed)  # for the first weights
    model = GPT(**config).to(x.device)  # the model goes where the batches are
    print(f"Training {count_parameters(model):,} parameters for {args.steps:,} steps.")

    torch.manual_seed(args.seed)  # for the batches
    step, weights = fit(model, train_data, val_data, args)
    path = save_model(weights, config, "".join(build_vocab(text)))
    print(f"Saved the weights of step {step} as {path}.")


def sample_command(args: argparse.Namespace) -> None:
    if not args.model and not newest_model():
        raise ValueError("there is no model yet. Train one: python gpt.py train TEXT")
    model, chars = load_model(args.model or MODELS / f"{newest_model()}.pt")
    prompt = args.prompt or ("\n" if "\n" in chars else chars[0])
    if unknown := sorted(set(prompt) - set(chars)):
        marks = " ".join(char for char in chars if char.strip() and not char.isalnum())
        raise ValueError(f"the model has never seen these characters: {unknown}. It has {marks}")

    tokenizer = CharTokenizer(chars)
    idx = torch.as_tensor(tokenizer.encode(prompt))[None]  # (1, T)
    torch.manual_seed(args.seed)
    idx = generate(model, idx, args.tokens, args.temperature, args.top_k)
    print(tokenizer.decode(idx[0].tolist()))


def positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(word)


def not_negative(word: str) -> float:
    if not float(word) >= 0:
        raise argparse.ArgumentTypeError("must be a number, 0 or more")
    return float(word)


def with_newlines(word: str) -> str:
    r"""A line break is hard to type in a terminal, so \n stands for one, and \\n for \n itself."""
    return re.sub(r"\\?\\n", lambda found: "\n" if found[0] == r"\n" else r"\n", word)


def add_train_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=train_command)
    parser.add_argument("text", type=Path, help="a UTF-8 text file")
    for name, default in {**SIZES, **LOOP, "lr": ADAMW["lr"]}.items():
        kind = not_negative if name in ("dropout", "lr") else positive
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, type=kind, default=default, help=f"default: {default}")
    parser.add_argument("--seed", type=int, default=SEED, help=f"default: {SEED}")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")


def add_sample_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=sample_command)
    parser.add_argument("--model", type=Path, help="default: the newest in models/")
    parser.add_argument("--prompt", type=with_newlines, help="the text to continue")
    parser.add_argument("--tokens", type=positive, default=500, help="default: 500")
    parser.add_argument("--temperature", type=not_negative, default=0.8, help="default: 0.8")
    parser.add_argument("--top-k", type=positive, help="draw from only this many characters")
    parser.add_argument("--seed", type=int, default=torch.seed(), help="default: a new one")


def main() -> None:
    parser = argparse.ArgumentParser(description="A character-level GPT.")
    commands = parser.add_subparsers(required=True)
    add_train_options(commands.add_parser("train", help="train a new model on a text"))
    add_sample_options(commands.add_parser("sample", help="write text with a trained model"))
    args = parser.parse_args()
    try:
        args.command(args)
    except (OSError, ValueError, RuntimeError, AssertionError) as error:
        sys.exit(f"gpt.py: {error}")


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)  # type: ignore[union-attr]
    main()
