import random
from pathlib import Path

import pytest
import torch

from gptcourse.cli import main
from gptcourse.runs import save_run
from gptcourse.text import load_corpus
from gptcourse.work import mine
from gptcourse.work.assembly import reference_part
from gptcourse.work.parts import save_part

WORDS = ["unpublished", "diary", "entry\n", "naïve", "</script>", "<!--", "<b>", "a&b+c", "🙂"]
WORDS += ["‘it’s"]
ENGLISH = " ".join(random.Random(0).choices(WORDS, k=600))
CHINESE = "".join(random.Random(0).choices([*map(chr, range(0x4E00, 0x5300)), "𠮷", "。"], k=6000))
ATTENTION = """weights = causal_weights(self.query(x), self.key(x))  # (B, T, T)
        return self.dropout(weights) @ self.value(x)"""
FUSED = "return nn.functional.scaled_dot_product_attention({}, self.value(x), is_causal=True)"
HEAD = "self.head = nn.Linear(n_embd, vocab_size)"
# For each style of answer, what it changes in the reference.
STYLES = {
    "reference": [],
    "relu": [("FeedForward", "nn.GELU()", "nn.ReLU()")],
    "tied, tanh GELU, fused": [
        ("GPT", HEAD, f"{HEAD}; self.head.weight = self.tok_emb.weight"),
        ("FeedForward", "nn.GELU()", "nn.GELU('tanh')"),
        ("Head", ATTENTION, FUSED.format("self.query(x), self.key(x)")),
    ],
    "swapped, RMSNorm, fixed length": [
        ("Head", ATTENTION, FUSED.format("self.key(x), self.query(x)")),
        ("Block", "nn.LayerNorm", "nn.RMSNorm"),
        ("Block", "self.sa(self", "self.sa.forward(x=self"),
        ("embed", "torch.arange(idx.shape[1],", "torch.tensor(list(range(idx.shape[1])),"),
    ],
    # Right in PyTorch, but an exported graph takes one branch for ever.
    "unfaithful": [("FeedForward", "net(x)", "net(x) * (2 if x.shape[1] == 1 else 1)")],
    "branches on values": [("FeedForward", "net(x)", "net(x) if x.abs().sum() > 0 else x")],
}


def answer_in(style):
    parts = {}
    for name, old, new in STYLES[style]:
        part = parts.get(name) or reference_part(name)
        assert old in part
        parts[name] = part.replace(old, new)
    for name, part in parts.items():
        save_part(name, part)


def new_run(folder: Path, style="reference", chinese=False, name="diary.txt") -> Path:
    """A run of answers in that style, or of the fast model, on a text kept in `folder`."""
    path = folder / "private" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(CHINESE if chinese else ENGLISH, encoding="utf-8")
    if style == "fast":
        sizes = "--steps 20 --n-layer 2 --n-head 2 --n-embd 16 --block-size 16 --batch-size 4"
        assert main(["train", str(path), "--out", str(folder / "fast"), *sizes.split()]) == 0
        return folder / "fast"
    answer_in(style)
    text, my = load_corpus(path).text, mine(quiet=True)
    config = {"vocab_size": len(set(text)), "n_embd": 16, "n_head": 2, "n_layer": 2}
    config |= {"block_size": 16, "dropout": 0.1}
    torch.manual_seed(0)
    story = {"history": [(0, 3.0, 3.1), (10, 2.0, 2.1)], "before": "zq", "after": "a diary"}
    return save_run(my.GPT(**config), config=config, source=my.__source__, text=text, **story)


@pytest.fixture(scope="session")
def make_run():
    return new_run


@pytest.fixture(scope="session")
def answer():
    return answer_in
