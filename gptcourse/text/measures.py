"""How much of one text is found in another: its copied runs, and its words."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from gptcourse.text.characters import code_points

COPIED_RUN = 20  # shorter runs recur by chance
WORD_SOURCE = 10_000_000  # characters of training text that are searched for words
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Chinese characters
# Three letters or more, because random characters often make a word of one or two.
WORD = re.compile(rf"([^\W{UNSPACED}]{{3,}})|(?=([{UNSPACED}]{{2}}))")


def window_hashes(text: str, length: int) -> Iterator[np.ndarray]:
    """A 64-bit hash of each run of `length` characters, built up by doubling."""
    for chunk in code_points(text, overlap=length - 1):
        hashes, covered = chunk.astype(np.uint64), 1
        while covered < length:
            shift = min(covered, length - covered)
            mixed = hashes[:-shift] * np.uint64(0x9E3779B97F4A7C15)
            hashes = (mixed ^ (mixed >> np.uint64(29))) + hashes[shift:]
            covered += shift
        yield hashes


def found_in(source: str, text: str, length: int) -> np.ndarray:
    """For each run of `length` characters in `text`, whether `source` has it too."""
    wanted = np.concatenate([np.empty(0, np.uint64), *window_hashes(text, length)])
    distinct = np.unique(wanted)
    found = np.zeros(len(distinct), dtype=bool)
    low_bits = np.uint64(2**22 - 1)
    possible = np.zeros(2**22, dtype=bool)  # spares most of the source a search
    possible[wanted & low_bits] = True
    for hashes in window_hashes(source, length):
        hashes = np.sort(hashes[possible[hashes & low_bits]])  # in order, they are found sooner
        places = distinct.searchsorted(hashes) % max(len(distinct), 1)
        found[places[distinct[places] == hashes]] = True
    return found[distinct.searchsorted(wanted)]


def share_inside_runs(source: str, text: str, length: int) -> float:
    """The share of `text` that lies inside a run of `length` or more which `source` has too."""
    starts = found_in(source, text, length)
    return float((np.convolve(starts, np.ones(length)) > 0).mean()) if starts.any() else 0.0


def copied_share(sample: str, train_text: str) -> tuple[float, str]:
    """The share of `sample` inside copied runs of 20 or more, and its longest copied string."""
    share = share_inside_runs(train_text, sample, COPIED_RUN)
    lengths = range(1, max(COPIED_RUN, round(share * len(sample)) + 1))
    longest = bisect_left(lengths, True, key=lambda n: not found_in(train_text, sample, n).any())
    start = int(found_in(train_text, sample, longest).argmax()) if longest else 0
    return share, sample[start : start + longest]


def words_of(text: str) -> list[str]:
    """In scripts that put no space between words, each pair of neighbours counts as a word."""
    return [word or pair for word, pair in WORD.findall(text.lower())]


@lru_cache(maxsize=1)
def known_words(text: str) -> frozenset[str]:
    return frozenset(words_of(text))


def real_word_share(sample: str, train_text: str) -> float:
    """The share of the sample's words that the training text has too."""
    words, known = words_of(sample), known_words(train_text[:WORD_SOURCE])
    return sum(word in known for word in words) / len(words) if words else 0.0
