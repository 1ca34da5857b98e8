"""Byte pair encoding: a tokenizer that learns its tokens, and reads any text."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path

Pair = tuple[int, int]
Merges = dict[Pair, int]  # each pair's new id, in the order of learning: 256, 257, ...


def split_chunks(text: str) -> list[str]:
    """Words and runs of punctuation, each with the space before it, and other whitespace."""
    return re.findall(r" ?\w+| ?[^\w\s]+|\s+", text)


def count_pairs(chunks: dict[tuple[int, ...], int]) -> Counter[Pair]:
    """How often each pair of neighbouring ids occurs in the text.

    chunks: the ids of each distinct chunk, and how many times that chunk occurs.
    """
    # BEGIN SOLUTION
    counts: Counter[Pair] = Counter()
    for ids, times in chunks.items():
        for pair in pairwise(ids):
            counts[pair] += times
    return counts
    # END SOLUTION


def merge_pair(ids: Sequence[int], pair: Pair, new_id: int) -> list[int]:
    """A new list, in which `new_id` replaces each occurrence of `pair`, from left to right."""
    # BEGIN SOLUTION
    first, second = pair
    merged: list[int] = []
    for token in ids:
        if token == second and merged and merged[-1] == first:
            merged[-1] = new_id
        else:
            merged.append(token)
    return merged
    # END SOLUTION


def learn_merges(text: str, vocab_size: int) -> Merges:
    """Merges the commonest pair until there are `vocab_size` tokens, or no pairs.

    Returns {pair: new id}, in the order of learning. The first new id is 256.
    """
    # BEGIN SOLUTION
    if vocab_size < 256:
        raise ValueError(f"vocab_size includes the 256 bytes, so it can't be {vocab_size}.")
    distinct = Counter(tuple(chunk.encode()) for chunk in split_chunks(text))
    counts = dict(count_pairs(distinct))
    chunks, times = [list(ids) for ids in distinct], list(distinct.values())
    holders = defaultdict(set)  # each pair's chunks: a merge needs to visit only those
    for i, ids in enumerate(chunks):
        for pair in pairwise(ids):
            holders[pair].add(i)

    merges: Merges = {}
    for new_id in range(256, vocab_size):
        if not (most := max(counts.values(), default=0)):
            break
        best = next(pair for pair, count in counts.items() if count == most)
        merges[best] = new_id
        for i in sorted(holders.pop(best)):
            for pair in pairwise(chunks[i]):
                counts[pair] -= times[i]
            chunks[i] = merge_pair(chunks[i], best, new_id)
            for pair in pairwise(chunks[i]):
                counts[pair] = counts.get(pair, 0) + times[i]
                if new_id in pair:
                    holders[pair].add(i)
    return merges
    # END SOLUTION


def apply_merges(ids: Sequence[int], merges: Merges) -> list[int]:
    """One chunk's bytes, merged as far as they go, with earlier merges first."""
    # BEGIN SOLUTION
    while known := [pair for pair in pairwise(ids) if pair in merges]:
        earliest = min(known, key=lambda pair: merges[pair])
        ids = merge_pair(ids, earliest, merges[earliest])
    return list(ids)
    # END SOLUTION


def token_bytes(merges: Merges) -> list[bytes]:
    """The bytes that each id stands for: 256 single bytes, then one entry for each merge."""
    # BEGIN SOLUTION
    table = [bytes([byte]) for byte in range(256)]
    for first, second in merges:
        table.append(table[first] + table[second])
    return table
    # END SOLUTION


class BPETokenizer:
    """Text to ids and back, by a given list of merges."""

    def __init__(self, merges: Merges, split: Callable[[str], list[str]] = split_chunks) -> None:
        """Sets `self.vocab_size`, and whatever `encode` and `decode` will need."""
        # BEGIN SOLUTION
        self.merges, self.split = merges, split
        self.table = token_bytes(merges)
        self.vocab_size = len(self.table)
        # END SOLUTION

    def encode(self, text: str) -> list[int]:
        """Cuts the text with `split`, and merges the UTF-8 bytes of each chunk."""
        # BEGIN SOLUTION
        chunks = self.split(text)
        ids = {chunk: apply_merges(list(chunk.encode()), self.merges) for chunk in set(chunks)}
        return [token for chunk in chunks for token in ids[chunk]]
        # END SOLUTION

    def decode(self, ids: Iterable[int]) -> str:
        """Any ids at all. Bytes that aren't UTF-8 become the replacement character."""
        # BEGIN SOLUTION
        return b"".join(self.table[token] for token in ids).decode(errors="replace")
        # END SOLUTION


def bits_per_character(loss: float, n_tokens: int, n_chars: int) -> float:
    """From a loss in nats per token, on a text of `n_chars` characters and `n_tokens` tokens."""
    # BEGIN SOLUTION
    return loss * n_tokens / n_chars / math.log(2)
    # END SOLUTION


class GPT2Tokenizer:
    """GPT-2's ids, from its published merges.txt. `make` is the class that does the work.

    The last id marks the end of a document. No text encodes to it, not even its own spelling.
    """

    PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

    def __init__(self, merges_file: Path, make: type[BPETokenizer] = BPETokenizer) -> None:
        import regex  # `re` has no \p{L}, and the rest of this module needs no optional package

        # GPT-2 numbers the visible bytes first. Its file spells the others as chr(256), ...
        visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
        hidden = [byte for byte in range(256) if byte not in visible]
        self.to_ours = dict(enumerate(visible + hidden))
        self.to_theirs = {byte: token for token, byte in self.to_ours.items()}
        ids = {chr(byte): byte for byte in visible}
        ids |= {chr(256 + n): byte for n, byte in enumerate(hidden)}

        self.merges: Merges = {}
        for line in merges_file.read_text(encoding="utf-8").splitlines()[1:]:  # after "#version"
            first, second = line.split()
            ids[first + second] = self.merges[ids[first], ids[second]] = 256 + len(self.merges)
        self.inner = make(self.merges, regex.compile(self.PATTERN).findall)
        self.end_of_text = 256 + len(self.merges)
        self.vocab_size = self.end_of_text + 1

    def encode(self, text: str) -> list[int]:
        return [self.to_theirs.get(token, token) for token in self.inner.encode(text)]

    def decode(self, ids: Iterable[int]) -> str:
        ours: list[int] = []
        for token in map(int, ids):
            is_end = token == self.end_of_text
            ours += b"<|endoftext|>" if is_end else [self.to_ours.get(token, token)]
        return self.inner.decode(ours)
