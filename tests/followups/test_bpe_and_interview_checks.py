"""Answers as learners type them, right and wrong. They are model-labelled."""

import re
from pathlib import Path

import pytest

from gptcourse.checks import extras, judge
from gptcourse.work.modules import run_source

IMPORTS = """
import math, torch
from collections import Counter
from torch.nn import functional as F
from solutions.extras.bpe import apply_merges, count_pairs, merge_pair, split_chunks, token_bytes
"""


def answers(label, source, *variants):
    """A whole answer, then copies of it. Each variant is a label and {old text: new text}."""
    yield label, source
    for label, edits in variants:
        edited = source
        for old, new in edits.items():
            assert old in edited
            edited = edited.replace(old, new)
        yield label, edited


ANSWERS = [
    *answers(
        "right",
        """
def count_pairs(chunks):
    counts = {}
    for ids, times in chunks.items():
        for i in range(len(ids) - 1):
            pair = (ids[i], ids[i + 1])
            counts[pair] = counts.get(pair, 0) + times
    return counts
""",
        ("B-pair-stride", {"range(len(ids) - 1)": "range(0, len(ids) - 1, 2)"}),
        ("B-drop-last", {"len(ids) - 1": "len(ids) - 2"}),
        ("B-drop-last", {"len(ids) - 1": "len(ids)"}),
        ("B-unweighted", {"+ times": "+ 1"}),
        ("B-count-overwritten", {"counts.get(pair, 0) + times": "times"}),
    ),
    *answers(
        "B-cross-chunks",
        """
def count_pairs(chunks):
    ids = [i for chunk, times in chunks.items() for i in chunk * times]
    return Counter(zip(ids, ids[1:]))
""",
    ),
    *answers(
        "right",
        """
def merge_pair(ids, pair, new_id):
    out, i = [], 0
    while i < len(ids):
        if i + 1 < len(ids) and (ids[i], ids[i + 1]) == pair:
            out.append(new_id)
            i += 2
        else:
            out.append(ids[i])
            i += 1
    return out
""",
        ("right", {"return out": "return tuple(out)"}),
        ("B-overlap", {"i += 2": "i += 1"}),
        ("B-drop-last", {"while i < len(ids)": "while i < len(ids) - 1"}),
        ("B-drop-last", {"i + 1 < len(ids) and (": "("}),
        ("B-tuple", {"(ids[i], ids[i + 1]) == pair": "ids[i : i + 2] == list(pair)"}),
    ),
    *answers(
        "B-first-only",
        """
def merge_pair(ids, pair, new_id):
    for i in range(len(ids) - 1):
        if (ids[i], ids[i + 1]) == pair:
            return [*ids[:i], new_id, *ids[i + 2 :]]
    return list(ids)
""",
    ),
    *answers(
        "B-overlap",
        """
def merge_pair(ids, pair, new_id):
    starts = [i for i in range(len(ids) - 1) if (ids[i], ids[i + 1]) == pair]
    kept = [i for i in range(len(ids)) if i in starts or i - 1 not in starts]
    return [new_id if i in starts else ids[i] for i in kept]
""",
    ),
    *answers(
        "B-from-right",
        """
def merge_pair(ids, pair, new_id):
    ids = list(ids)
    for i in reversed(range(len(ids) - 1)):
        if ids[i : i + 2] == list(pair):
            ids[i : i + 2] = [new_id]
    return ids
""",
        ("X-changes-input", {"ids = list(ids)": "pass"}),
    ),
    *answers(
        "right",
        """
def learn_merges(text, vocab_size):
    chunks = Counter(tuple(chunk.encode()) for chunk in split_chunks(text))
    merges = {}
    for step in range(vocab_size - 256):
        counts = count_pairs(chunks)
        if not counts:
            break
        pair = max(counts, key=counts.get)
        merges[pair] = 256 + step
        chunks = {tuple(merge_pair(ids, pair, merges[pair])): n for ids, n in chunks.items()}
    return merges
""",
        ("right", {"key=counts.get": "key=lambda p: (counts[p], p)"}),
        ("B-wrong-max", {"max(counts, key=counts.get)": "max(counts)"}),
        ("B-stale-counts", {"chunks = {tuple": "merged = {tuple"}),
        (
            "B-stale-counts",
            {
                "count_pairs(chunks)": "counts if step else count_pairs(chunks)",
                "256 + step": "256 + step; del counts[pair]",
            },
        ),
        ("B-id-clash", {"256 + step": "255 + step"}),
        ("B-id-clash", {"256 + step": "max(max(ids) for ids in chunks) + 1"}),
        ("B-id-gaps", {"256 + step": "257 + step"}),
        ("B-merge-count", {"vocab_size - 256": "vocab_size"}),
        ("B-merge-count", {"vocab_size - 256": "vocab_size", "break": "pass"}),
        ("B-no-pairs", {"break": "pass"}),
        ("B-whitespace", {"split_chunks(text)": "text.split()"}),
        ("B-cross-chunks", {"split_chunks(text)": "[text]"}),
        ("B-unweighted", {"split_chunks(text)": "set(split_chunks(text))"}),
        ("B-code-points", {"chunk.encode()": "map(ord, chunk)"}),
    ),
    *answers(
        "right",
        """
def apply_merges(ids, merges):
    while True:
        pairs = [p for p in zip(ids, ids[1:]) if p in merges]
        if not pairs:
            return ids
        pair = min(pairs, key=merges.get)
        ids = merge_pair(ids, pair, merges[pair])
""",
        ("B-encode-order", {"min(pairs, key=merges.get)": "pairs[0]"}),
        ("B-encode-order", {"min(pairs, key=merges.get)": "pairs[-1]"}),
        ("B-encode-order", {"min(pairs, key=merges.get)": "max(pairs, key=pairs.count)"}),
        ("B-encode-order", {"min(pairs, key=merges.get)": "min(pairs)"}),
        ("B-encode-order", {"min(pairs, key=merges.get)": "max(pairs, key=merges.get)"}),
        ("B-unfinished", {"ids = merge_pair": "return merge_pair"}),
        ("B-no-pairs", {"if not pairs": "if len(ids) < 2"}),
    ),
    *answers(
        "B-every-merge (advice)",
        """
def apply_merges(ids, merges):
    for pair, new_id in merges.items():
        ids = merge_pair(ids, pair, new_id)
    return ids
""",
    ),
    *answers(
        "right",
        """
def token_bytes(merges):
    table = {i: bytes([i]) for i in range(256)}
    for (a, b), new_id in merges.items():
        table[new_id] = table[a] + table[b]
    return list(table.values())
""",
        ("right", {"list(table.values())": "table"}),
        ("B-shallow-decode", {"table[a] + table[b]": "bytes([a, b])"}),
        ("B-byte-zeros", {"bytes([i])": "bytes(i)"}),
        ("B-code-points", {"bytes([i])": "chr(i).encode()"}),
        ("B-table-size", {"range(256)": "range(255)"}),
    ),
    *answers(
        "right",
        """
class BPETokenizer:
    def __init__(self, merges, split=split_chunks):
        self.merges, self.split, self.table = merges, split, token_bytes(merges)
        self.vocab_size = 256 + len(merges)

    def encode(self, text):
        ids = []
        for chunk in self.split(text):
            ids += apply_merges(list(chunk.encode("utf-8")), self.merges)
        return ids

    def decode(self, ids):
        return b"".join(self.table[i] for i in ids).decode(errors="replace")
""",
        ("B-table-size", {"256 + len(merges)": "len(merges)"}),
        ("B-whitespace", {"self.split(text)": "text.split()"}),
        ("B-cross-chunks", {"self.split(text)": "[text]"}),
        ("B-split-ignored", {"self.split(text)": "split_chunks(text)"}),
        ("B-code-points", {'list(chunk.encode("utf-8"))': "[ord(c) for c in chunk]"}),
        (
            "B-decode-per-token",
            {
                'b""': '""',
                '[i] for i in ids).decode(errors="replace")': "[i].decode() for i in ids)",
            },
        ),
        (
            "B-decode-per-token",
            {
                'b""': '""',
                ').decode(errors="replace")': ")",
                "table[i]": 'table[i].decode(errors="replace")',
            },
        ),
        ("B-strict-decode", {'errors="replace"': '"utf-8"'}),
        ("B-strict-decode", {'"replace"': '"ignore"'}),
    ),
    *answers(
        "right",
        """
def bits_per_character(loss, n_tokens, n_chars):
    return loss * n_tokens / n_chars * math.log2(math.e)
""",
        ("B-per-token", {"loss * n_tokens / n_chars": "loss"}),
        ("B-ratio-inverted", {"n_tokens / n_chars": "n_chars / n_tokens"}),
        ("B-nats", {"math.log2(math.e)": "1"}),
        ("B-nats", {"math.log2(math.e)": "math.log(2)"}),
    ),
    *answers(
        "right",
        """
def causal_multi_head_attention(x, w_q, w_k, w_v, w_o, n_head):
    B, T, C = x.shape
    hs = C // n_head
    q, k, v = [(x @ w).view(B, T, n_head, hs).transpose(1, 2) for w in (w_q, w_k, w_v)]
    att = q @ k.transpose(-2, -1) / hs**0.5
    mask = torch.ones(T, T, device=x.device).tril()
    att = att.masked_fill(mask == 0, float("-inf"))
    att = F.softmax(att, dim=-1)
    y = att @ v
    y = y.transpose(1, 2).contiguous().view(B, T, C)
    return y @ w_o
""",
        ("right", {'float("-inf")': "-1e9"}),
        ("right", {"y = att @ v": "y = F.scaled_dot_product_attention(q, k, v, is_causal=True)"}),
        (
            "right",
            {"y.transpose(1, 2).contiguous().view(B, T, C)": "torch.cat(y.unbind(1), dim=-1)"},
        ),
        ("M-split-view", {"view(B, T, n_head, hs).transpose(1, 2)": "view(B, n_head, T, hs)"}),
        ("M-merge-view", {"y.transpose(1, 2).contiguous()": "y"}),
        (
            "M-split-view",
            {
                "view(B, T, n_head, hs).transpose(1, 2)": "view(B, n_head, T, hs)",
                "y.transpose(1, 2).contiguous()": "y",
            },
        ),
        ("M-no-transpose", {"hs).transpose(1, 2)": "hs)"}),
        (
            "M-no-transpose",
            {
                "hs).transpose(1, 2)": "hs)",
                "torch.ones(T, T, device=x.device)": "torch.ones_like(att)",
            },
        ),
        ("M-noncontiguous", {".contiguous().view": ".view"}),
        ("M-no-split", {"view(B, T, n_head, hs)": "view(B, T, 1, C)", "hs**0.5": "C**0.5"}),
        ("M-no-split", {"view(B, T, n_head, hs)": "view(B, T, 1, C)"}),
        (
            "M-split-order",
            {"n_head, hs).transpose(1, 2)": "hs, n_head).permute(0, 3, 1, 2)"},
        ),
        ("M-merge-order", {"y.transpose(1, 2)": "y.permute(0, 2, 3, 1)"}),
        ("M-softmax-heads", {"dim=-1": "dim=1"}),
        ("M-scale-heads", {"hs**0.5": "n_head**0.5"}),
        ("M-no-proj", {"y @ w_o": "y"}),
        ("M-matrix-transposed", {"(x @ w)": "F.linear(x, w)", "y @ w_o": "F.linear(y, w_o)"}),
        ("M-not-joined", {"y.transpose(1, 2).contiguous().view(B, T, C)": "y.sum(dim=1)"}),
        (
            "M-not-joined",
            {"y.transpose(1, 2).contiguous().view(B, T, C)": "torch.cat(y.unbind(1), dim=1)"},
        ),
        ("H-scale-embd", {"hs**0.5": "C**0.5"}),
        ("H-no-scale", {"/ hs**0.5": "* 1"}),
        ("H-no-mask", {"att = att.masked_fill": "att.masked_fill"}),
        ("H-mask-zero", {'float("-inf")': "0"}),
        ("H-mask-weak", {'float("-inf")': "-30"}),
        ("H-mask-upper", {"tril": "triu"}),
        ("H-softmax-query", {"dim=-1": "dim=-2"}),
        ("H-qk-swapped", {"q @ k.transpose": "k @ q.transpose"}),
        ("H-wrong-value", {"att @ v": "att @ k"}),
        ("H-dot-T", {"k.transpose(-2, -1)": "k.T"}),
        ("H-mask-device (advice)", {"T, device=x.device": "T"}),
        ("X-sizes", {"hs = C // n_head": "hs = 8"}),
    ),
    *answers(
        "right",
        """
def causal_multi_head_attention(x, w_q, w_k, w_v, w_o, n_head):
    assert x.shape[-1] % n_head == 0
    T, hs = x.shape[1], x.shape[2] // n_head
    future = torch.ones(T, T, device=x.device).triu(1).bool()
    heads = []
    for q, k, v in zip(*((x @ w).split(hs, dim=-1) for w in (w_q, w_k, w_v))):
        scores = torch.einsum("bid,bjd->bij", q, k) / math.sqrt(hs)
        heads.append(scores.masked_fill(future, -math.inf).softmax(-1) @ v)
    return torch.cat(heads, dim=-1) @ w_o
""",
        ("M-indivisible (advice)", {"assert x.shape[-1] % n_head == 0": "pass"}),
    ),
]


@pytest.mark.parametrize(("label", "source"), ANSWERS, ids=[label for label, _ in ANSWERS])
def test_each_answer_gets_its_verdict(label, source):
    name = re.search(r"\w+ (\w+)", source)[1]
    verdict = judge(name, getattr(run_source(IMPORTS + source), name))
    found = verdict.diagnosis or " ".join(f"{note} (advice)" for note in verdict.notes) or "right"
    assert found == label, verdict.message
    assert (verdict.state == "passed") == (label == "right" or label.endswith("(advice)"))


@pytest.mark.parametrize("module", ["merges", "bpe", "interview"])
def test_each_diagnosis_has_an_answer_that_gets_it(module):
    source = Path(extras.__file__).with_name(f"{module}.py").read_text(encoding="utf-8")
    named = set(re.findall(r'"([BHM]-[a-z-]+)"', source))
    assert named and named <= {label.split()[0] for label, _ in ANSWERS}
