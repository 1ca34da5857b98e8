"""Byte pair encoding: using the merges, and scoring a model that reads their tokens."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

from gptcourse.checks.crashes import describe
from gptcourse.checks.extras.merges import RAN_OUT, id_list
from gptcourse.checks.findings import Mistake, advise, blaming, require
from gptcourse.checks.probes import Variant, call, diagnose, number
from gptcourse.checks.registry import checks
from solutions.extras.bpe import BPETokenizer, Pair, apply_merges, token_bytes

# "e␣", "he", "th", "the", "␣the", "é" and "ha". The first can only match across two chunks.
PAIRS = [(101, 32), (104, 101), (116, 104), (116, 257), (32, 259), (195, 169), (104, 97)]
MERGES = {pair: new_id for new_id, pair in enumerate(PAIRS, start=256)}
TEXTS = ["the cat ate the moth", "  the  end\n\tthe ", "café 猫 🙂", "x", ""]


class WatchedMerges(dict[Pair, int]):
    """Notices a loop over all the merges."""

    walked = False

    def __iter__(self) -> Iterator[Pair]:
        self.walked = True
        return super().__iter__()

    def items(self) -> Any:
        return [(pair, self[pair]) for pair in self]


@checks(
    "apply_merges",
    "Of the pairs that are in the chunk now, which was learned first? Merge it, and ask again.",
    "A lower new id means an earlier merge. You are done when no neighbouring pair is in `merges`, "
    "which may be so from the start.",
    "List the pairs from `pairwise(ids)` that are in `merges`. While there are any, take "
    "`min(..., key=merges.get)` and call `merge_pair`.",
)
def check_apply_merges(answer: Any) -> None:
    table, merges = token_bytes(MERGES), WatchedMerges(MERGES)
    for chunk in ("moth", "other", "that", "ththe", " the", " théthe", "the", "cat", "x", ""):
        ids = list(chunk.encode())
        with blaming("B-no-pairs", "it should stop when no pair can be merged.", when=RAN_OUT):
            yours = id_list(call(answer, list(ids), merges))
        if yours == (expected := apply_merges(ids, MERGES)):
            continue
        evidence = f"With {MERGES}\n{ids} gives {yours}, but should give {expected}."
        spelling = [table[token] for token in yours if 0 <= token < len(table)]
        require(
            b"".join(spelling) == chunk.encode(),
            "X-values",
            f"the result no longer spells the chunk.\n{evidence}",
        )
        require(
            not any(pair in MERGES for pair in pairwise(yours)),
            "B-unfinished",
            f"it stops while a pair can still be merged.\n{evidence}\n"
            "A merge makes new pairs, and those may have merges of their own.",
        )
        raise Mistake(
            "B-encode-order",
            f"the merges are made in the wrong order.\n{evidence}\nThese ids decode to the right "
            "text, but they are not the ones that training saw. The merge that was learned first "
            "goes first, wherever its pair stands and however often.",
        )
    if merges.walked:
        advise(
            "B-every-merge",
            "it tries every merge on every chunk, which is slow with GPT-2's 50,000. Look up the "
            "chunk's own pairs instead.",
        )


@checks(
    "token_bytes",
    "Both halves of a merge are older than the merge, so their entries are already in the table.",
    "Entry 97 is b'a'. If (97, 98) is the first merge, entry 256 is b'ab'.",
    "`bytes([n])` is the single byte n, and `+` joins two `bytes`. Go through the merges in order.",
)
def check_token_bytes(answer: Any) -> None:
    shallow = "a merge of merges is not spelt out in full. Its halves are tokens, not always bytes."
    with blaming("B-shallow-decode", shallow, when=r"must be in range\(0, 256\)"):
        table = call(answer, dict(MERGES))
    if isinstance(table, dict):
        table = [table.get(token) for token in range(len(table))]
    require(
        isinstance(table, list | tuple) and all(isinstance(entry, bytes) for entry in table),
        "X-type",
        f"it should return a list of `bytes`, but it returned {describe(table)}.\n"
        "A token can be part of a character, which no `str` can hold.",
    )
    expected = token_bytes(MERGES)
    require(
        len(table) == len(expected),
        "B-table-size",
        f"256 bytes and {len(MERGES)} merges make {len(expected)} entries, not {len(table)}.",
    )
    for token, (yours, right) in enumerate(zip(table, expected, strict=True)):
        if yours == right:
            continue
        evidence = f"Entry {token} is {yours!r:.40}, but should be {right!r}."
        for diagnosis, found, message in [
            ("B-byte-zeros", yours == bytes(token), "`bytes(n)` is n zeros. Give it a list."),
            ("B-code-points", yours == chr(token).encode(), "an id is a byte, not a character."),
            ("B-shallow-decode", token > 255 and max(PAIRS[token - 256]) > 255, shallow),
        ]:
            require(not found, diagnosis, f"{message}\n{evidence}")
        raise Mistake("X-values", f"the table is wrong.\n{evidence}")


def check_encode(tokenizer: Any, reference: BPETokenizer, text: str) -> None:
    if (yours := id_list(call(tokenizer.encode, text))) == (expected := reference.encode(text)):
        return
    evidence = f"For {text!r}\nYours:    {yours}\nExpected: {expected}"
    known = all(0 <= token < reference.vocab_size for token in yours)
    spelt = reference.decode(yours) if known else ""
    for diagnosis, found, message in [
        ("B-code-points", any(ord(char) in yours for char in text if not char.isascii()),
         "it starts from characters, and not from bytes.\nEncode each chunk as UTF-8."),
        ("B-whitespace", spelt != text and "".join(spelt.split()) == "".join(text.split()),
         "whitespace is lost or changed.\nThe chunks from `split` hold it all. Keep them whole."),
        ("B-cross-chunks", yours == apply_merges(text.encode(), reference.merges),
         "pairs are merged across the ends of chunks.\nMerge each chunk by itself."),
        ("B-split-ignored", yours == BPETokenizer(reference.merges).encode(text),
         "the `split` that it was given is not used.\nGPT-2 will bring its own."),
    ]:  # fmt: skip
        require(not found, diagnosis, message.replace("\n", f"\n{evidence}\n"))
    raise Mistake("X-values", f"`encode` gives the wrong ids.\n{evidence}")


def check_decode(tokenizer: Any, reference: BPETokenizer, text: str) -> None:
    too_soon = "tokens are decoded one by one, but a character may span several. Join bytes first."
    with blaming("B-decode-per-token", too_soon, when="UnicodeDecodeError"):
        back = call(tokenizer.decode, reference.encode(text))
    require(isinstance(back, str), "X-type", f"`decode` should return a str, not {back!r:.40}.")
    evidence = f"The ids of {text!r} came back as {back!r:.60}."
    require(back == text or text.isascii(), "B-decode-per-token", f"{too_soon}\n{evidence}")
    require(back == text, "X-values", f"`decode` doesn't undo `encode`.\n{evidence}")


@checks(
    "BPETokenizer",
    "Your last two functions do the work: one for each chunk in `encode`, one for a table that "
    "`decode` reads.",
    "`encode` returns one flat list for the whole text. `decode` goes from ids to one `bytes`, and "
    "only then to a string.",
    '`list(chunk.encode())` gives a chunk\'s bytes. `b"".join(...)` joins tokens, and '
    '`.decode(errors="replace")` never fails.',
)
def check_bpe_tokenizer(answer: Any) -> None:
    calls: list[list[Any]] = [[MERGES], [MERGES, lambda text: [text[:2], text[2:]]], [{}]]
    for args in calls:
        tokenizer, reference = call(answer, *args), BPETokenizer(*args)
        size = getattr(tokenizer, "vocab_size", None)
        require(
            size == reference.vocab_size,
            "B-table-size",
            f"`vocab_size` is {describe(size)}, but should be {reference.vocab_size}: the 256 "
            f"bytes and {len(reference.merges)} merges.",
        )
        for text in TEXTS:
            check_encode(tokenizer, reference, text)
            check_decode(tokenizer, reference, text)
    policy = "a model can write ids whose bytes aren't UTF-8, and `decode` should mark them with �."
    with blaming("B-strict-decode", policy):
        back = call(tokenizer.decode, [97, 231, 98])
    require(back == "a�b", "B-strict-decode", f"{policy}\n[97, 231, 98] came back as {back!r}.")


def bits(
    loss: float, n_tokens: int, n_chars: int, power: int = 1, unit: float = math.log(2)
) -> float:
    return loss * (n_tokens / n_chars) ** power / unit


BITS: list[Variant] = [
    ("B-per-token", {"power": 0},
     "this is still a figure for each token.\nFind the total, and share it among the characters."),
    ("B-ratio-inverted", {"power": -1},
     "tokens and characters have changed places.\nThe total is the loss times the tokens."),
    ("B-nats", {"unit": 1}, "this is still in nats.\nOne bit is ln 2 nats."),
    ("B-nats", {"unit": 1 / math.log(2)},
     "it is multiplied by ln 2.\nA bit is less than a nat, so the number should grow."),
]  # fmt: skip


@checks(
    "bits_per_character",
    "What is the loss on the whole text, all tokens together?",
    "Nats per token, times tokens, is nats. Then share those among the characters.",
    "One bit is `math.log(2)` nats.",
)
def check_bits_per_character(answer: Any) -> None:
    for args in [(3.5, 40, 100), (1.25, 700, 300)]:
        yours, reference = number(call(answer, *args)), partial(bits, *args)
        evidence = f"For {args} it gives {yours:.3f}, but should give {reference():.3f}."
        diagnose(yours, reference, BITS, "Total nats, over characters, over ln 2.", evidence)
