"""Training and sampling for the notebooks that come before the learner has written either."""

from typing import Any

import torch
from torch import Tensor

from gptcourse.lessons.sizing import context_for
from gptcourse.runs import Run, load_run, save_run
from gptcourse.runs.choosing import best_first, saved_runs, summary
from gptcourse.settings import quick
from gptcourse.text import text_hash
from gptcourse.work import mine
from solutions.tokenizer import CharTokenizer


def quick_train(
    model: Any, data: Tensor, block_size: int, steps: int, lr: float, batch_size: int = 32
) -> list[float]:
    """Trains with AdamW, lowering the rate to 0 over the second half. Returns each step's loss."""
    my = mine(quiet=True)
    steps = min(steps, 40) if quick() else steps
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=lr, fused=True)
    losses = []
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = lr * min(1, 2 * (1 - step / steps))
        x, y = my.get_batch(data, block_size, batch_size)
        losses.append(float(my.train_step(model, optimizer, x, y)))
    return losses


def sample_text(
    model: Any, tokenizer: CharTokenizer, prompt: str, length: int = 300, seed: int = 0
) -> str:
    """The prompt and `length` more characters, by notebook 7's loop."""
    if not hasattr(model, "block_size"):
        model.block_size = 1  # a bigram
    idx = torch.tensor([tokenizer.encode(prompt)], device=next(model.parameters()).device)
    torch.manual_seed(seed)
    return tokenizer.decode(mine(quiet=True).generate(model, idx, length)[0].tolist())


def trained_run(text: str) -> Run:
    """The best run on this text. If there is none, trains and saves a small one."""
    runs = saved_runs()
    if folders := best_first(runs, text_hash(text)):
        print(f"Using the model in {summary(folders[0], runs[folders[0]])}")
        return load_run(folders[0])
    if other := next(iter(runs), None):
        print(f"The model in {other} was trained on a different text, so it can't be used.")
    print("Training a quick model on this text. Notebook 6 makes a better one.")
    my, tokenizer = mine(), CharTokenizer(text)
    train_data, val_data = my.split_data(torch.tensor(tokenizer.encode(text)))
    config: dict[str, Any] = {"vocab_size": tokenizer.vocab_size, "dropout": 0.0}
    config |= {"n_embd": 64, "n_head": 2, "n_layer": 2, "block_size": context_for(val_data, 32)}
    torch.manual_seed(0)
    model = my.GPT(**config)
    before = sample_text(model, tokenizer, text[0])
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3, fused=True)
    steps = 300 if quick() else 800
    history = list(my.train(model, optimizer, train_data, val_data, steps, 24, eval_iters=5))
    after = sample_text(model, tokenizer, text[0])
    folder = save_run(
        model,
        config=config,
        source=my.__source__,
        text=text,
        history=history,
        before=before,
        after=after,
    )
    return load_run(folder)
