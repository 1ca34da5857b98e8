import random
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gptcourse.checks.extras.merges import chunks_of, first_bad_merge
from gptcourse.errors import CourseError
from gptcourse.lessons.hub import gpt2_file
from gptcourse.text import embedded_text
from gptcourse.views import output, tokens
from solutions.extras.bpe import (
    BPETokenizer,
    GPT2Tokenizer,
    apply_merges,
    learn_merges,
    merge_pair,
    split_chunks,
    token_bytes,
)

MERGES = learn_merges("the cat and the other 猫猫 café <b>  aaaa\n" * 3, 290)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
repetitive = st.text("aab é猫\n", max_size=60)


def mixed_text():
    pieces = [
        *"abe  \n\t\r.,'0179_é猫的🙂ßд²\u0301\u00a0\u3000\0",
        "'s",
        "'LL",
        " the",
        "ing",
        "   ",
    ]
    return embedded_text()[:20_000] + "".join(random.Random(0).choices(pieces, k=10_000))


def test_merges_are_learned_commonest_first():
    merges = learn_merges("banana\nbanana\nband", 258)
    assert token_bytes(merges)[256:] == [b"an", b"ban"]
    assert BPETokenizer(merges).encode("bandana") == [257, ord("d"), 256, ord("a")]


@seeded
@given(st.text() | repetitive)
def test_any_text_comes_back_from_its_ids(text):
    tokenizer = BPETokenizer(MERGES)
    assert tokenizer.decode(tokenizer.encode(text)) == text


@seeded
@given(repetitive)
def test_running_counts_choose_as_fresh_counts_do(text):
    merges = learn_merges(text, 400)
    assert first_bad_merge(merges, chunks_of(split_chunks(text))) is None
    assert len(BPETokenizer(merges).encode(text)) == len(split_chunks(text))


@seeded
@given(repetitive, repetitive)
def test_earliest_first_equals_one_pass_for_each_merge(lesson, text):
    merges, ids = learn_merges(lesson, 280), list(text.encode())
    for pair, new_id in merges.items():
        ids = merge_pair(ids, pair, new_id)
    assert apply_merges(list(text.encode()), merges) == ids


def test_a_vocabulary_smaller_than_the_bytes_is_refused():
    with pytest.raises(ValueError, match="256 bytes"):
        learn_merges("abc", 100)


def test_the_widget_draws_at_both_ends_and_text_stays_text(monkeypatch):
    shown = []
    monkeypatch.setattr(output, "display", lambda *_, **__: None)
    monkeypatch.setattr(output.widgets, "VBox", lambda parts: shown.extend(parts) or parts[-1])
    tokens.explore_merges(BPETokenizer, MERGES, "the 猫 <i>")
    box, slider, picture = shown
    slider.value = 0
    assert "11 bytes, 11 tokens" in picture.value and r"\xe7" in picture.value
    slider.value = slider.max
    assert "<b>the</b>" in picture.value and "&lt;" in picture.value
    box.value = ""
    assert "0 tokens" in picture.value


def test_gpt2s_file_format_and_numbering(tmp_path):
    pytest.importorskip("regex")
    path = tmp_path / "merges.txt"
    path.write_text("#version: 0.2\nĠ t\nh e\nĠt he\n# #\n", encoding="utf-8")
    gpt2 = GPT2Tokenizer(path)
    assert gpt2.encode("! the\n##") == [0, 258, 198, 259]
    assert gpt2.decode([258, gpt2.vocab_size - 1, 220]) == " the<|endoftext|> "
    assert gpt2.decode(gpt2.encode(mixed_text())) == mixed_text()


def test_gpt2s_ids_equal_the_librarys():
    library = pytest.importorskip("tokenizers")
    if not (merges := gpt2_file("merges.txt")) or not (described := gpt2_file("tokenizer.json")):
        pytest.skip("GPT-2's files can't be fetched")
    theirs = library.Tokenizer.from_file(str(described))
    gpt2 = GPT2Tokenizer(merges)
    assert gpt2.vocab_size == 50_257
    assert gpt2.encode(mixed_text()) == list(theirs.encode(mixed_text()).ids)


def test_without_the_optional_packages_it_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert gpt2_file("merges.txt") is None
    assert '".[extras]"' in capsys.readouterr().out


def test_offline_it_says_so_and_in_strict_mode_fails(monkeypatch, capsys, tmp_path):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    assert gpt2_file("merges.txt") is None
    assert "a connection" in capsys.readouterr().out
    monkeypatch.setenv("GPTCOURSE_STRICT", "1")
    with pytest.raises(CourseError, match="a connection"):
        gpt2_file("merges.txt")
