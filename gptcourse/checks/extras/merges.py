"""Byte pair encoding: counting pairs, merging them, and learning which to merge."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any

from gptcourse.checks.crashes import describe
from gptcourse.checks.findings import Mistake, blaming, require
from gptcourse.checks.probes import call
from gptcourse.checks.registry import checks
from solutions.extras.bpe import Merges, Pair, count_pairs, merge_pair, split_chunks

Chunks = dict[tuple[int, ...], int]

TEXT = " the" * 9 + " then, they" * 4 + " café 猫猫" * 5 + " sing ring king wing zing aaaa\n\n"
N_MERGES = 14
RAN_OUT = r"empty|IndexError|not enough values|StopIteration"


def id_list(result: Any) -> list[int]:
    require(
        isinstance(result, list | tuple) and all(isinstance(token, int) for token in result),
        "X-type",
        f"the result should be one flat list of ints, but it is {describe(result)}.",
    )
    return list(result)


def tally(chunks: Chunks, pairs: Callable[[Any], Iterable[Pair]] = pairwise) -> Counter[Pair]:
    return Counter(pair for ids, times in chunks.items() for pair in list(pairs(ids)) * times)


def wrong_counts(chunks: Chunks) -> list[tuple[str, Mapping[Pair, int], str]]:
    joined = tuple(token for ids, times in chunks.items() for token in ids * times)
    return [
        ("B-pair-stride", tally(chunks, lambda ids: list(pairwise(ids))[::2]),
         "every second pair is skipped.\nPairs overlap: an id ends one and starts the next."),
        ("B-drop-last", tally(chunks, lambda ids: pairwise(ids[:-1])),
         "each chunk's last pair is left out.\nA chunk of n ids holds n - 1 pairs."),
        ("B-unweighted", tally(dict.fromkeys(chunks, 1)),
         "each distinct chunk counts once.\nIts pairs occur as many times as it does."),
        ("B-cross-chunks", tally({joined: 1}),
         "pairs are counted across the ends of chunks.\nTake each chunk by itself."),
        ("B-count-overwritten", {p: times for ids, times in chunks.items() for p in pairwise(ids)},
         "a pair's count is replaced each time that it is met.\nAdd to it."),
    ]  # fmt: skip


@checks(
    "count_pairs",
    "Two loops: one over the chunks, and one over the neighbours within a chunk.",
    "{(1, 2, 3): 5} gives {(1, 2): 5, (2, 3): 5}. A chunk of one id holds no pair.",
    "`pairwise(ids)` gives the neighbours. A `Counter` starts each key at 0, so you can use `+=`.",
)
def check_count_pairs(answer: Any) -> None:
    probes: list[Chunks] = [{(1, 2, 1, 2, 3): 2, (2, 3): 5}, {(7, 7, 7): 3, (4,): 9}, {}]
    for chunks in probes:
        with blaming("B-drop-last", "the loop runs past the last pair.", when="IndexError"):
            yours = call(answer, dict(chunks))
        require(
            isinstance(yours, Mapping),
            "X-type",
            f"it should return a Counter or a dict, but it returned {describe(yours)}.",
        )
        if yours == (expected := count_pairs(chunks)):
            continue
        evidence = f"For {chunks}\nYours:    {dict(yours)}\nExpected: {dict(expected)}"
        for diagnosis, wrong, message in wrong_counts(chunks):
            require(yours != wrong, diagnosis, message.replace("\n", f"\n{evidence}\n"))
        raise Mistake("X-values", f"the counts are wrong.\n{evidence}")


def check_one_merge(answer: Any, ids: list[int], pair: Pair) -> None:
    with blaming("B-drop-last", "the loop looks for a pair past the end.", when="IndexError"):
        yours = id_list(call(answer, given := list(ids), pair, 9))
    require(
        given == ids, "X-changes-input", "it changes the list that it is given. Build a new one."
    )
    if yours == (expected := merge_pair(ids, pair, 9)):
        return
    evidence = f"Merging {pair} into 9 in {ids}\nYours:    {yours}\nExpected: {expected}"
    unmerged = [part for token in yours for part in (pair if token == 9 else [token])]
    for diagnosis, found, message in [
        ("B-drop-last", ids and unmerged == ids[:-1],
         "the last id is lost.\nIt starts no pair, but it still has to be copied."),
        ("B-overlap", 9 in yours and len(unmerged) > len(ids),
         "an id is used twice.\nA merge uses up two ids, so the search goes on after both."),
        ("B-first-only", unmerged == ids and 9 in yours and pair in pairwise(yours),
         "the pair is still there after merging.\nEvery occurrence is replaced, not just one."),
        ("B-from-right", yours[::-1] == merge_pair(ids[::-1], (pair[1], pair[0]), 9),
         "a run of equal ids is merged from the right.\nOther tokenizers start on the left."),
    ]:  # fmt: skip
        require(not found, diagnosis, message.replace("\n", f"\n{evidence}\n"))
    raise Mistake("X-values", f"the merged ids are wrong.\n{evidence}")


@checks(
    "merge_pair",
    "Walk along the ids and build a new list. At each place, either the pair starts there or not.",
    "Each match turns two ids into one. Merging (1, 1) into 9 in [1, 1, 1] gives [9, 1].",
    "Use a `while` loop with an index. On a match, append the new id and advance by 2; otherwise "
    "copy one id and advance by 1. The last id has no neighbour to compare.",
)
def check_merge_pair(answer: Any) -> None:
    for ids in ([1, 2, 3, 1, 2, 4], [2, 1, 1, 2, 1, 2], [1, 2, 1], [11, 2, 1, 22], [1, 2], [1], []):
        check_one_merge(answer, ids, (1, 2))
    for length in (3, 4, 5):
        check_one_merge(answer, [1] * length, (1, 1))
    with blaming("B-tuple", "it works on a list, but a chunk's ids may also be a tuple."):
        yours = id_list(call(answer, (3, 1, 2), (1, 2), 9))
        require(yours == [3, 9], "X-values", f"merging (1, 2) into 9 in (3, 1, 2) gives {yours}.")


def chunks_of(pieces: list[str], encode: Callable[[str], Iterable[int]] = str.encode) -> Chunks:
    return Counter(tuple(encode(piece)) for piece in pieces)


def first_bad_merge(merges: Merges, chunks: Chunks) -> str | None:
    """Replays the merges, so that any way of breaking ties is accepted."""
    for number, (pair, new_id) in enumerate(merges.items(), start=1):
        counts = count_pairs(chunks)
        if counts[pair] < (most := max(counts.values(), default=1)):
            return f"Merge {number} is {pair}, which occurs {counts[pair]} times, against {most}."
        chunks = {tuple(merge_pair(ids, pair, new_id)): times for ids, times in chunks.items()}
    return None


def check_choices(merges: Merges, text: str) -> None:
    chunks = chunks_of(split_chunks(text))
    if not (evidence := first_bad_merge(merges, chunks)):
        return
    for diagnosis, wrong, message in [
        ("B-whitespace", chunks_of(text.split()),
         "the spaces are lost before any pair is counted.\nCut the text with `split_chunks`."),
        ("B-cross-chunks", chunks_of([text]),
         "pairs are merged across the ends of chunks.\nCut the text with `split_chunks` first."),
        ("B-unweighted", dict.fromkeys(chunks, 1),
         "each distinct chunk counts once.\nKeep how often it occurs, through every merge."),
        ("B-code-points", chunks_of(split_chunks(text), lambda chunk: map(ord, chunk)),
         "it starts from characters, and not from bytes.\nEncode each chunk as UTF-8."),
    ]:  # fmt: skip
        require(first_bad_merge(merges, wrong), diagnosis, message.replace("\n", f"\n{evidence}\n"))
    require(
        not first_bad_merge(dict([next(iter(merges.items()))]), chunks),
        "B-wrong-max",
        f"the first merge is not the commonest pair.\n{evidence}\n"
        "`max(counts)` compares the pairs themselves. Compare their counts.",
    )
    raise Mistake(
        "B-stale-counts",
        f"the first merge is right, but a later one is not the commonest pair.\n{evidence}\n"
        "Each merge removes pairs and makes new ones. Are the chunks merged, and counted again?",
    )


def learned(answer: Any, text: str, n_merges: int) -> Merges:
    merges = call(answer, text, 256 + n_merges)
    require(
        isinstance(merges, dict)
        and all(isinstance(pair, tuple) and isinstance(merges[pair], int) for pair in merges),
        "X-type",
        f"it should return a dict from pairs to new ids, but it returned {describe(merges)}.",
    )
    new_ids = list(merges.values())
    require(
        new_ids != [255 + n_merges] or n_merges == 1,
        "B-stale-counts",
        "the same pair is chosen every time.\nAre the chunks merged, and counted again?",
    )
    require(
        min(new_ids, default=256) >= 256 and len(set(new_ids)) == len(new_ids),
        "B-id-clash",
        f"a new id is already in use, so it would stand for two things.\nYours: {new_ids[:8]}\n"
        "0 to 255 belong to the bytes, even those that this text lacks.",
    )
    return merges


@checks(
    "learn_merges",
    "Turn the text into chunks of bytes once. Then repeat: count, choose a pair, merge it in "
    "every chunk.",
    "Keep a dict from each distinct chunk's ids, as a tuple, to how often it occurs. The new ids "
    "run from 256 to vocab_size - 1.",
    "`Counter(tuple(chunk.encode()) for chunk in split_chunks(text))` is the first such dict, and "
    "`max(counts, key=counts.get)` is the commonest pair. Stop if there are no counts.",
)
def check_learn_merges(answer: Any) -> None:
    how_many = "vocab_size includes the 256 bytes."
    with blaming("B-merge-count", f"it goes on until no pair is left. {how_many}", when=RAN_OUT):
        merges = learned(answer, TEXT, N_MERGES)
    require(
        len(merges) == N_MERGES,
        "B-merge-count",
        f"vocab_size={256 + N_MERGES} calls for {N_MERGES} merges, but it made {len(merges)}.\n"
        + how_many,
    )
    require(
        list(merges.values()) == list(range(256, 256 + N_MERGES)),
        "B-id-gaps",
        f"the new ids should count up from 256, but they start {list(merges.values())[:8]}.",
    )
    check_choices(merges, TEXT)
    for text, possible in [("abc abc", 3), ("a", 0), ("", 0)]:
        with blaming("B-no-pairs", "it should stop when no pair is left.", when=RAN_OUT):
            merges = learned(answer, text, 10)
        require(
            len(merges) == possible,
            "B-no-pairs",
            f"{text!r} allows {possible} merges, but it made {len(merges)}.\n"
            "Stop when no pair occurs at all, and no sooner.",
        )
