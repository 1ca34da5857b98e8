import random

import pytest
import torch

from gptcourse.text import (
    characters,
    copied_share,
    describe_text,
    findings,
    load_text,
    real_word_share,
    text_hash,
    token_ids,
    training_length,
)
from solutions.tokenizer import CharTokenizer


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(characters, "CHUNK", 97)


def noise(length, alphabet="abcdefgh \n", seed=0):
    return "".join(random.Random(seed).choices(alphabet, k=length))


@pytest.mark.parametrize(
    ("size", "dtype"),
    [(256, torch.uint8), (257, torch.int16), (2**15, torch.int16), (2**15 + 1, torch.int32)],
)
def test_token_ids_are_the_tokenizers(size, dtype):
    text = "\n" + "".join(chr(0x20000 + i) for i in reversed(range(size - 1))) + "\n"
    chars, ids = token_ids(text)
    assert chars == sorted(set(text))
    assert ids.dtype == dtype and ids.tolist() == CharTokenizer(text).encode(text)


@pytest.mark.parametrize("seed", range(12))
def test_copied_share_agrees_with_a_plain_search(seed):
    pick = random.Random(seed)
    train = noise(1500, "ab語", seed)
    starts = pick.sample(range(1500), 4)
    sample = "".join(train[i : i + pick.randrange(45)] + pick.choice("abz") for i in starts)
    runs = [(i, j) for j in range(len(sample) + 1) for i in range(j) if sample[i:j] in train]
    covered = {k for i, j in runs if j - i >= 20 for k in range(i, j)}
    share, longest = copied_share(sample, train)
    assert share == pytest.approx(len(covered) / len(sample))
    assert longest in train and longest in sample and len(longest) == max(j - i for i, j in runs)


def test_copied_share_at_its_ends():
    train = noise(500)
    assert copied_share(train, train) == (1.0, train)
    assert copied_share("", train) == copied_share("XYZ", train) == (0.0, "")


@pytest.mark.parametrize(
    ("sample", "train", "share"),
    [
        ("The cat, the xqz!", "the cat sat", 0.75),
        ("anna\nzzk\n", "anna\nbob\n", 0.5),
        ("天气很差", "今天天气很好。", 2 / 3),
        ("... ", "the cat", 0.0),
        ("a x of qzj", "a cat of x", 0.0),
    ],
)
def test_real_word_share(sample, train, share):
    assert real_word_share(sample, train) == pytest.approx(share)


def test_the_report_shows_what_could_mislead(tmp_path, capsys):
    train = noise(1799) + "\u200b"
    path = tmp_path / "text.txt"
    path.write_bytes((train + train[:100] + "Ω" + noise(99, seed=1)).encode("utf-16"))
    describe_text(load_text(path))
    rows = {line[:21].strip(): line[21:] for line in capsys.readouterr().out.splitlines()}
    assert rows["Size"].startswith("2,000") and rows["Vocabulary"].startswith("12 ")
    assert rows["Encoding"].lower() == "utf-16"
    assert rows["Invisible"] == "1:  <zero width space>"
    assert rows["Only in validation"] == "1:  Ω" and "Ω" in rows["Rare (under 5 uses)"]
    assert rows["Repeated"].startswith("50.0%")


NAMES = [noise(6, "abcdeilmnorst", seed).title() for seed in range(400)]


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        ("\n".join(NAMES), None),
        ("\n".join(f"{i:03} {noise(200, 'abc ', i)}" for i in range(100)), None),
        ("\n".join(sorted(NAMES)), "lines are sorted"),
        ("\n".join(sorted(NAMES, reverse=True)), "lines are sorted"),
        ("\n".join(sorted(NAMES[:200]) + sorted(NAMES[200:])), "lines are sorted"),
        (noise(900) * 3, "100% of the validation text is also training text"),
        (noise(900) + "Ω", "only in the validation text"),
    ],
    ids=["shuffled", "numbered", "sorted", "reversed", "two lists", "repeated", "unseen"],
)
def test_findings_are_what_the_report_ends_with(text, finding, capsys):
    found = findings(text)
    assert finding in found[0] if finding else found == []
    describe_text(text)
    assert capsys.readouterr().out.splitlines()[7:] == found


def test_the_hash_that_runs_store_is_the_sha256_of_the_utf8():
    assert text_hash("é\n") == "edd3a863872a04239eb29ad4bc12fc892b3d4ae57cc7e786a3697816f8e141c2"


@pytest.mark.parametrize(("length", "cut"), [(500, 450), (509, 458), (1_115_394, 1_003_854)])
def test_nine_tenths_are_for_training(length, cut):
    assert training_length("a" * length) == cut
