import copy
import io
from dataclasses import replace

import pytest
import torch

from gptcourse.assistant import chatting, speed
from gptcourse.assistant.chatting import Chat, whole_characters
from gptcourse.assistant.loading import load
from gptcourse.cli import main
from gptcourse.errors import CourseError
from gptcourse.lessons import chat_box as view
from gptcourse.lessons.hub import smollm
from solutions.extras.llama import keep_top_p
from solutions.generation import generate
from tests.assistant.miniature import write_miniature

pytest.importorskip("tokenizers")


@pytest.fixture
def tiny(tmp_path):
    return load(write_miniature(tmp_path / "tiny", vocab_size=288, tie_word_embeddings=False))


def user(text):
    return {"role": "user", "content": text}


def uncached(tiny, messages, tokens):
    ids = tiny.tokenizer.encode_chat(messages)
    written = generate(tiny.model, torch.tensor([ids]), tokens, temperature=0)[0, len(ids) :]
    assert not tiny.tokenizer.stop_ids & set(written.tolist())
    return tiny.tokenizer.decode(written.tolist())


def test_each_answer_is_that_of_the_whole_conversation(tiny, monkeypatch):
    monkeypatch.setattr(chatting, "CHUNK", 7)
    chat = Chat(tiny, max_tokens=8)
    for text in ("Hello", "And then?", "Why?"):
        expected = uncached(tiny, [*chat.messages, user(text)], 8)
        assert "".join(chat.reply(text)) == expected
    assert len(chat.messages) == 6 and not chat.stopped


def test_what_has_been_read_is_not_read_again(tiny):
    chat, lengths = Chat(tiny, max_tokens=1), []
    tiny.model.tok_emb.register_forward_hook(lambda _, given, __: lengths.append(given[0].numel()))
    fresh = list(Chat(tiny, max_tokens=1).write([5, 6, 7, 8, 9]))
    list(chat.write([5, 6, 7]))
    assert list(chat.write([5, 6, 7, 8, 9])) == fresh
    list(chat.write([5, 9, 7, 8, 9, 4]))
    assert lengths == [5, 3, 2, 6]


def test_it_goes_on_rightly_after_ctrl_c_inside_the_model(tiny):
    def interrupt(*_):
        raise KeyboardInterrupt

    chat = Chat(tiny, max_tokens=8)
    pieces = chat.reply("Hello")
    next(pieces)
    with tiny.model.blocks[1].register_forward_pre_hook(interrupt):
        pytest.raises(KeyboardInterrupt, next, pieces)
    expected = uncached(tiny, [*chat.messages, user("Go on")], 8)
    assert "".join(chat.reply("Go on")) == expected


def test_it_ends_at_a_stop_token_and_does_not_show_it(tiny):
    ids = [5, 6, 7]
    written = generate(tiny.model, torch.tensor([ids]), 12, temperature=0)[0, 3:].tolist()
    stop = max(written, key=written.index)  # the last to make its first appearance
    chat = Chat(replace(tiny, tokenizer=replace(tiny.tokenizer, stop_ids={stop})))
    assert "".join(chat.write(ids)) == tiny.tokenizer.decode(written[: written.index(stop)]) != ""
    assert chat.stopped and not list(chat.remarks())


def test_a_long_conversation_loses_its_oldest_turns_and_keeps_its_system_message(tiny):
    system = {"role": "system", "content": "Be brief."}
    chat, remarks = Chat(tiny, max_tokens=6, history=[system]), []
    for turn in range(12):
        answer = "".join(chat.reply(f"Question {turn}"))
        remarks += chat.remarks()
        assert chat.messages[0] == system and chat.messages[1]["role"] == "user"
        assert chat.messages[-2] == user(f"Question {turn}")
        assert answer == uncached(tiny, chat.messages[:-1], 6)
    assert any("forgotten" in remark for remark in remarks)
    before = list(chat.messages)
    with pytest.raises(CourseError, match="shorter"):
        list(chat.reply("x" * 300))
    assert chat.messages == before


@pytest.mark.parametrize("temperature", [1e-40, 0.3, 5.0])
def test_top_p_sees_the_temperature(tiny, temperature):
    logits = 4 * torch.randn(1, 500, generator=torch.Generator().manual_seed(0))
    expected = keep_top_p(logits.double() / temperature, 0.9).softmax(-1).float()
    torch.testing.assert_close(Chat(tiny, temperature).narrow(logits).softmax(-1), expected)


def test_no_half_of_a_character_is_shown(tiny):
    pieces = list(whole_characters(tiny.tokenizer.encode("é你😀!"), tiny.tokenizer))
    assert list(filter(None, pieces)) == list("é你😀!")


@torch.no_grad()
def test_8_bit_layers_stay_close_and_small_models_do_without(tiny, monkeypatch):
    fast = copy.deepcopy(tiny.model)
    assert not speed.speed_up(fast)
    monkeypatch.setattr(speed, "SMALL", 0)
    if not speed.speed_up(fast):
        pytest.skip("torch has no 8-bit kernel for this processor")
    idx, caches = torch.arange(3, 43)[None], fast.new_caches()
    pieces = idx.split([10, *[1] * 30], dim=1)
    logits = torch.cat([fast(piece, caches=caches)[0] for piece in pieces], dim=1)
    error = (logits - tiny.model(idx)[0]).abs()
    assert error[:, :10].max() < 1e-4 < error[:, 10:].max() < 0.1


def test_with_a_prompt_only_the_answer_goes_to_standard_output(tiny, capsys):
    options = ["--prompt", "Hello", "--temperature", "0", "--tokens", "8"]
    assert main(["chat", tiny.name, *options]) == 0
    out, err = capsys.readouterr()
    assert out == uncached(tiny, [user("Hello")], 8) + "\n" and "cut off" in err


def test_a_conversation_survives_bad_messages_and_can_begin_again(tiny, capsys, monkeypatch):
    lines = ["\ufeffHello\r", "", "x" * 300, "caf\udce9", "/help", "Hello"]
    lines += ["/new", "Hello", "/quit", "Hi"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
    assert main(["chat", tiny.name, "--temperature", "0", "--tokens", "8"]) == 0
    first = uncached(tiny, [user("Hello")], 8)
    said = [user("Hello"), {"role": "assistant", "content": first}, user("Hello")]
    out, err = capsys.readouterr()
    assert out == f"{first}\n{uncached(tiny, said, 8)}\n{first}\n"
    assert "shorter" in err and "UTF-8" in err and err.count("/quit leaves") == 2


@pytest.mark.parametrize("ending", ["exit\nHi", "/exit\nHi", ""])
def test_at_a_terminal_it_leaves_as_people_expect(tiny, capsys, monkeypatch, ending):
    keyboard = io.StringIO(f"Hello\n{ending}")
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)
    assert main(["chat", tiny.name, "--temperature", "0", "--tokens", "8"]) == 0
    out, err = capsys.readouterr()
    assert out == uncached(tiny, [user("Hello")], 8) + "\n" and err.count("You: ") == 2


def test_an_empty_answer_is_remarked_on(tiny):
    tokenizer = replace(tiny.tokenizer, stop_ids=frozenset(range(288)))
    chat = Chat(replace(tiny, tokenizer=tokenizer))
    assert "".join(chat.reply("Hello")) == ""
    assert list(chat.remarks()) == ["The model stopped without writing anything."]


def test_a_base_model_is_sent_to_tune(tmp_path, capsys):
    assert main(["chat", str(write_miniature(tmp_path, instruct=False))]) == 1
    assert "gptcourse tune" in capsys.readouterr().err


def test_by_default_smollm2_answers_and_stops(capsys):
    if not smollm(instruct=True):
        pytest.skip("SmolLM2 can't be fetched")
    capsys.readouterr()
    assert main(["chat", "--prompt", "What is the capital of France?", "--temperature", "0"]) == 0
    assert capsys.readouterr() == ("The capital of France is Paris.\n", "")


def test_the_box_sends_keeps_text_as_text_and_forgets(tiny, monkeypatch):
    shown = []
    monkeypatch.setattr(view, "show_widget", lambda widget, _: shown.append(widget))
    chat = Chat(tiny, max_tokens=4)
    view.chat_box(chat, opening="Hello")
    log, row = shown[0].children
    typed, send, anew = row.children
    typed.value = "<img src=x> $x$"
    send.click()
    assert "Hello" in log.value and "&lt;img src=x&gt; $x$</pre>" in log.value
    assert (typed.value, len(chat.messages)) == ("", 4)
    typed.value = "x" * 300
    send.click()
    assert "shorter" in log.value and typed.value == "x" * 300
    anew.click()
    assert (log.value, chat.messages) == ("", [])
