"""Stage 1."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from gptcourse.checks.crashes import describe
from gptcourse.checks.findings import Mistake, advise, blaming, require
from gptcourse.checks.probes import call, raised
from gptcourse.checks.registry import checks

TEXT = " the Cat sat,\n\tThe bat  ran 21 é中🙂 hops²? Z\r\n"
OTHER = "banana"


def vocabularies(text: str) -> list[tuple[str, list[str], str]]:
    """Wrong vocabularies for a text."""
    chars = sorted(set(text))
    return [
        ("T-no-dedupe", sorted(text),
         "a character is counted each time that it occurs.\nWhat removes the repeats?"),
        ("T-words", sorted(set(text.split())),
         "your tokens are words.\nA string is already a sequence of characters: don't split it."),
        ("T-case", sorted(set(text.lower())),
         "upper and lower case are merged.\nThe model could never write a capital. Leave the "
         "text as it is."),
        ("T-whitespace", [char for char in chars if not char.isspace()],
         "spaces and newlines are missing.\nThey are characters too, and the model must write "
         "them."),
    ]  # fmt: skip


def check_vocabulary(yours: list[Any], text: str) -> None:
    expected = sorted(set(text))
    if yours == expected:
        return
    evidence = f"Yours:    {yours[:14]}\nExpected: {expected[:14]}"
    found = sorted(yours, key=str)
    require(
        found != expected,
        "T-unsorted",
        "the characters are all there, but not in the order that `sorted` gives.\n"
        "A saved model needs the same ids in every run, and no other order promises that: a set's "
        "changes when Python restarts. Sort last, with no key, and keep the result.",
    )
    for diagnosis, wrong, message in vocabularies(text):
        require(found != wrong, diagnosis, message.replace("\n", f"\n{evidence}\n"))
    missing = [char for char in expected if char not in yours]
    extra = [char for char in found if char not in expected]
    require(
        not extra,
        "T-extra",
        f"the vocabulary holds {extra[:8]}, which are not characters of the text.\n"
        "Build it from the argument alone.",
    )
    require(
        not missing,
        "T-partial-vocab",
        f"the vocabulary lacks {missing[:8]}, which are in the text.\nUse the whole text as it is.",
    )
    raise Mistake("T-no-dedupe", f"some characters are listed more than once.\n{evidence}")


@checks(
    "build_vocab",
    "You need to do two things: drop the repeats, and put what is left in order.",
    'A string goes in, and a list of one-character strings comes out: "hello" gives four.',
    "`set` drops the repeats from any sequence, and `sorted` turns any collection into a list.",
)
def check_build_vocab(build_vocab: Any) -> None:
    for text in (TEXT, OTHER, " b a\n", "x", "ab" * 10_000 + "z"):
        vocab = call(build_vocab, text)
        require(
            isinstance(vocab, list | tuple | str),
            "T-not-list",
            f"it should return a list, but it returned a {type(vocab).__name__}.\n"
            "A character's place in the list will be its id, so the order matters.",
        )
        check_vocabulary(list(vocab), text)


def encoded(tokenizer: Any, text: str) -> list[Any]:
    ids = call(tokenizer.encode, text)
    require(
        not isinstance(ids, Iterator),
        "T-lazy",
        f"`encode` returns a {type(ids).__name__}, which has no length and is empty after one "
        "use.\nReturn a list.",
    )
    ids = ids.tolist() if isinstance(ids, torch.Tensor | np.ndarray) else ids
    require(
        isinstance(ids, list | tuple) and all(isinstance(i, int | np.integer) for i in ids),
        "T-not-ids",
        f"`encode({text[:12]!r})` should return a list of ints, one for each character, but it "
        f"returned {describe(ids)}.\nDoes it look characters up in the map from character to id, "
        "and return only after its loop?",
    )
    return [int(i) for i in ids]


def check_encode(tokenizer: Any, text: str) -> None:
    chars = sorted(set(text))
    with blaming(
        "T-maps-swapped",
        "`encode` cannot find a character that is in the text. Does its map go from character to "
        "id, and cover the whole text? `enumerate` gives the number first.",
        when="KeyError|indices must be integers|is not in list",
    ):
        ids, in_order = encoded(tokenizer, text), encoded(tokenizer, "".join(chars))
    evidence = f"{chars[:6]} get the ids {in_order[:6]}."
    require(
        len(ids) == len(text) and len(in_order) == len(chars),
        "T-length",
        f"`encode` turned {len(text)} characters into {len(ids)} ids, and then {len(chars)} into "
        f"{len(in_order)}.\nEach call starts a new list, with one id for every character of its "
        "argument, repeats and whitespace included.",
    )
    for diagnosis, wrong, message in [
        ("T-one-based", list(range(1, len(chars) + 1)),
         "your ids start at 1. They will be row numbers in a table, so they must start at 0."),
        ("T-code-points", [ord(char) for char in chars],
         "your ids are Unicode code points. An id is a character's place in the vocabulary."),
    ]:  # fmt: skip
        require(in_order != wrong, diagnosis, f"{message}\n{evidence}")
    require(
        sorted(in_order) == list(range(len(chars))),
        "T-id-gaps",
        f"the ids should be 0 to {len(chars) - 1}, each used once.\n{evidence}\n"
        "Number the vocabulary, after the repeats have gone, and not the text.",
    )
    check_vocabulary([char for _, char in sorted(zip(in_order, chars, strict=True))], text)
    for piece in (text[5:2:-1], text, text[-2], ""):
        got, wanted = encoded(tokenizer, piece), [chars.index(char) for char in piece]
        require(
            got == wanted,
            "T-ids-change",
            f"`encode({piece!r})` gives {got[:12]}, but should give {wanted[:12]}.\nA character "
            "keeps its id in every call: number them in `__init__`, and only look them up here.",
        )


def check_decode(tokenizer: Any, text: str) -> None:
    chars = sorted(set(text))
    for piece in (text, text[5:2:-1], text[-2], ""):
        ids = [chars.index(char) for char in piece]
        with blaming(
            "T-maps-swapped",
            "`decode` cannot find an id that `encode` gives. Does its map go from id to character?",
            when="KeyError",
        ):
            back = call(tokenizer.decode, ids)
        shown = repr(back[:40]) if isinstance(back, str) else describe(back)
        evidence = f"The ids of {piece[:14]!r} came back as {shown}."
        require(
            isinstance(back, str),
            "T-decode-list",
            f"`decode` should return one string.\n{evidence}\nJoin the characters.",
        )
        if back == piece:
            continue
        require(
            not any(back == gap.join(piece) for gap in (" ", ",", ", ")),
            "T-join-space",
            f"`decode` puts something between the characters.\n{evidence}\nWhat do you join with?",
        )
        require(
            len(back) != len(piece),
            "T-maps-disagree",
            f"`decode` gives other characters than `encode` was given.\n{evidence}\n"
            "Build both directions from the same sorted list.",
        )
        raise Mistake(
            "T-round-trip",
            f"`decode` turned {len(ids)} ids into {len(back)} characters.\n{evidence}\n"
            "Each id stands for exactly one character, whitespace included.",
        )


@checks(
    "CharTokenizer",
    "Do the work once, in `__init__`. After that, `encode` and `decode` only look things up.",
    "`encode` turns n characters into a list of n ints from 0 to vocab_size - 1, and `decode` "
    "turns those back into one string. So you need a way to look things up in each direction.",
    "`enumerate(build_vocab(text))` pairs each id with its character. A dict raises an error for "
    'a key that it lacks, and `"".join(...)` makes one string out of characters.',
)
def check_char_tokenizer(CharTokenizer: Any) -> None:
    tokenizer = call(CharTokenizer, TEXT)
    for name in ("vocab_size", "encode", "decode"):
        require(
            hasattr(tokenizer, name),
            "X-missing-part",
            f"your tokenizer has no `{name}`.\nCheck the spelling, and that `self.` is in front.",
        )
    size, expected = tokenizer.vocab_size, len(set(TEXT))
    if size != expected:
        evidence = f"`vocab_size` is {describe(size)} for a text of {expected} distinct characters."
        for diagnosis, wrong, message in vocabularies(TEXT):
            require(size != len(wrong), diagnosis, message.replace("\n", f"\n{evidence}\n"))
        raise Mistake(
            "T-vocab-size",
            f"{evidence}\nIt is a plain number: how many there are in the whole of `text`.",
        )
    check_encode(tokenizer, TEXT)
    check_decode(tokenizer, TEXT)
    try:
        other = call(CharTokenizer, OTHER)
        for each, text in ((other, OTHER), (tokenizer, TEXT)):
            require(each.vocab_size == len(set(text)), "T-global", "`vocab_size` is wrong.")
            check_encode(each, text)
            check_decode(each, text)
    except Mistake:
        raise Mistake(
            "T-global",
            "one tokenizer works, but once there is a second, for another text, one of them is "
            "wrong.\nA dict or list made outside `__init__`, even in the class, is shared by all. "
            "Make each inside `__init__`, from its argument, and keep it on `self`.",
        ) from None
    for unseen in ("bax", "bc", "Ab"):
        if not raised(other.encode, unseen):
            raise Mistake(
                "T-unknown-silent",
                f"a tokenizer for {OTHER!r} accepts {unseen!r}, and gives "
                f"{call(other.encode, unseen)}.\nA character outside the vocabulary must raise an "
                "error. Otherwise a prompt is changed and nobody is told.",
            )
    if raised(other.decode, torch.tensor([1, 0])):
        advise("T-tensor-key", "your `decode` takes a list but no tensor: call `.tolist()` first.")
