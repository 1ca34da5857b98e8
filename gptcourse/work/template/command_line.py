import argparse
import copy
import sys
from pathlib import Path

import torch
from torch.optim.lr_scheduler import LambdaLR

from solutions.batching import split_data
from solutions.generation import generate
from solutions.model import GPT, count_parameters
from solutions.tokenizer import CharTokenizer, build_vocab
from solutions.training import best_step, train

MODELS = Path(__file__).parent / "models"


def newest_model() -> int:
    """Models are numbered from 1, so that training never overwrites one. 0 means none."""
    return max((int(p.stem) for p in MODELS.glob("*.pt") if p.stem.isdigit()), default=0)


def train_command(args: argparse.Namespace) -> None:
    if min(args.n_layer, args.n_head, args.n_embd, args.block_size, args.batch_size) < 1:
        raise ValueError("every size must be at least 1.")
    text = args.text.read_text(encoding="utf-8-sig")
    if len(text) < 500:
        raise ValueError(f"{args.text} is too short to train on: it needs 500 characters.")
    tokenizer = CharTokenizer(text)
    train_data, val_data = split_data(torch.as_tensor(tokenizer.encode(text), device=args.device))
    config = {name: getattr(args, name) for name in ("n_embd", "n_head", "n_layer", "dropout")}
    config["vocab_size"] = tokenizer.vocab_size
    config["block_size"] = min(args.block_size, len(val_data) // 2)
    model = GPT(**config).to(args.device)
    steps = args.steps if args.steps > 0 else min(2800, max(100, len(text) // 100))
    print(f"Training {count_parameters(model):,} parameters for {steps:,} steps.")

    optimizer = torch.optim.AdamW(model.parameters(), args.lr, betas=(0.9, 0.99), weight_decay=0.1)
    # Warm up for 20 steps, hold, then fall to zero over the last 70% of the run.
    scheduler = LambdaLR(optimizer, lambda n: min((n + 1) / 20, 1, (steps - n) / (0.7 * steps)))
    size, every, history = args.batch_size, max(1, steps // 10), []
    for row in train(model, optimizer, train_data, val_data, steps, size, every, 20, scheduler):
        print("step {:5}   train loss {:.3f}   validation loss {:.3f}".format(*row), flush=True)
        history.append(row)
        if best_step(history) == row[0]:
            weights = copy.deepcopy(model.state_dict())

    MODELS.mkdir(exist_ok=True)
    path = MODELS / f"{newest_model() + 1}.pt"
    torch.save({"config": config, "chars": "".join(build_vocab(text)), "weights": weights}, path)
    print(f"Saved the weights from step {best_step(history)}, the best, as {path}.")


def sample_command(args: argparse.Namespace) -> None:
    if not args.model and not newest_model():
        raise ValueError("there is no model yet. Train one: python gpt.py train TEXT")
    path = args.model or MODELS / f"{newest_model()}.pt"
    saved = torch.load(path, map_location="cpu", weights_only=True)
    tokenizer, model = CharTokenizer(saved["chars"]), GPT(**saved["config"])
    model.load_state_dict(saved["weights"])
    prompt = args.prompt or ("\n" if "\n" in saved["chars"] else saved["chars"][0])
    if unknown := sorted(set(prompt) - set(saved["chars"])):
        raise ValueError(f"the model has never seen these characters: {unknown}")
    idx = torch.as_tensor(tokenizer.encode(prompt))[None]  # (1, T)
    idx = generate(model, idx, args.tokens, args.temperature, args.top_k)
    print(tokenizer.decode(idx[0].tolist()))


def main() -> None:
    parser = argparse.ArgumentParser(description="A character-level GPT.")
    commands = parser.add_subparsers(required=True)
    trainer = commands.add_parser("train", help="train a new model on a UTF-8 text file")
    trainer.set_defaults(command=train_command)
    trainer.add_argument("text", type=Path)
    trainer.add_argument("--steps", type=int, default=0, help="default: to suit the text")
    trainer.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    sizes = {"n-layer": 3, "n-head": 4, "n-embd": 96, "block-size": 64, "batch-size": 32}
    for name, default in {**sizes, "dropout": 0.0, "lr": 6e-3, "seed": 0}.items():
        trainer.add_argument(f"--{name}", type=type(default), default=default, help="%(default)s")
    sampler = commands.add_parser("sample", help="write text with a trained model")
    sampler.set_defaults(command=sample_command)
    sampler.add_argument("--model", type=Path, help="default: the newest in models/")
    sampler.add_argument("--prompt", help="the text to continue")
    sampler.add_argument("--tokens", type=int, default=500, help="%(default)s")
    sampler.add_argument("--temperature", type=float, default=0.8, help="%(default)s")
    sampler.add_argument("--top-k", type=int, help="draw from only this many characters")
    sampler.add_argument("--seed", type=int, default=torch.seed())
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    try:
        args.command(args)
    except (OSError, ValueError) as error:
        sys.exit(f"gpt.py: {error}")


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    main()
