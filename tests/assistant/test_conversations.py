"""Files of examples, as people save them."""

import csv
import io
import json

import pytest

from gptcourse.assistant.conversations import hold_out, read_conversations
from gptcourse.errors import CourseError
from gptcourse.lessons import instructions


def chat(*contents):
    roles = ["user", "assistant"] * len(contents)
    return [{"role": r, "content": c} for r, c in zip(roles, contents, strict=False)]


CHATS = [chat("Where is the café?\n\nAsk Zoë.", "It’s “there”, [2]."), chat("Hi", "Hello")]
MESSAGES = [{"messages": messages, "id": 7} for messages in CHATS]
ALPACA = [
    {"instruction": "Where is the café?", "input": "Ask Zoë.", "output": "It’s “there”, [2]."},
    {"instruction": "Hi", "input": None, "output": "Hello"},
]
LAYOUTS = {
    "lines": lambda rows: "\n".join(json.dumps(row, ensure_ascii=False) for row in rows),
    "blank lines and commas": lambda rows: "".join(f"\n{json.dumps(row)},\n" for row in rows),
    "list": lambda rows: json.dumps(rows, ensure_ascii=False),
    "indented list": lambda rows: json.dumps(rows, indent=4, ensure_ascii=False),
    "indented rows": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows),
}


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8", newline="\n", name="my chats.jsonl"):
        path = tmp_path / name
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_text(text, encoding=encoding, newline=newline)
        return read_conversations(path, encoding if encoding == "cp1252" else None)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_way_of_saving_gives_the_same_conversations(read, layout, encoding):
    for rows in (MESSAGES, ALPACA):
        assert read(LAYOUTS[layout](rows), encoding, "\r\n") == CHATS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_spreadsheet_gives_the_same_conversations(read, encoding, separator, quoting):
    rows = [[7, question["content"], answer["content"], ""] for question, answer in CHATS]
    table = io.StringIO()
    writer = csv.writer(table, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([["No., if any", "Question ", "ANSWER", ""], *rows, [""] * 4])
    assert read(table.getvalue(), encoding, "\r\n", "my examples.csv") == CHATS


def test_the_usual_names_for_a_question_and_its_answer_are_known(read):
    rows = [
        {"question": "a", "answer": "b", "user": "Ada"},
        {"prompt": "a", "completion": "b"},
        {"prompt": chat("a"), "completion": chat("a", "b")[1:]},
        {"Input": "a", "Output": "b"},
        {"user": "a", "assistant": "b"},
        {"instruction": "a", "context": "c", "response": "b"},
    ]
    assert read(rows) == [chat("a", "b")] * 5 + [chat("a\n\nc", "b")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Frage;Antwort\na;b", "line 1: the first row needs headings.*'Frage;Antwort'"),
        ("Q: a\nA: b", "line 1: the first row needs headings"),
        ("question,answer,answer\na,b,c", 'line 1: two columns are called "answer"'),
        ('question,answer\n"a\nb",c\n\nd\ne,', 'line 5: "answer" is missing.* line 6'),
        ("question,answer\na,b\nWell, why?,c", "line 3: this row has more cells"),
        ('question,answer\na,"b\nc,d\n', "line 2: this row is not valid CSV"),
        ('question,answer\na,"b\nc,"d"\n', "line 2: this row is not valid CSV"),
        ("question,answer\n", "holds no examples"),
        ("PK\x03\x04", 'save it as "CSV UTF-8"'),
    ],
)
def test_a_table_that_would_be_misread_is_refused(read, text, cause):
    with pytest.raises(CourseError, match=cause):
        read(text, name="examples.csv")


def test_every_bad_line_is_named_at_once(read):
    good = '{"question": "a", "answer": "b"}'
    with pytest.raises(CourseError, match=r'line 2: .*"answer": "b"` .* at lines 4, 5\.$'):
        read("\n".join([good, good[:-1], good, "{}", good.replace('"', "“"), good]))
    with pytest.raises(CourseError, match=r"9, 10 and more\.$"):
        read("{}\n" * 1000)


def test_values_that_are_not_strings_become_text(read):
    parts = [{"type": "text", "text": "a\u2028"}, {"type": "text", "text": "b"}]
    rows = [
        {"instruction": "Add.", "input": float("nan"), "output": 0},
        {"instruction": "Parse.", "output": {"city": "Zürich"}},
        {"messages": chat(parts, "c", "a question that was never answered")},
    ]
    assert read(rows) == [
        chat("Add.", "0"),
        chat("Parse.", '{"city": "Zürich"}'),
        chat("a\u2028b", "c"),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('{"messages": [{"role": "user"}', "not valid JSON"),
        ("{'instruction': 'a', 'output': 'b'}", "not valid JSON"),
        ('{"text": "a", "label": "b"}', 'not ["text", "label"]'),
        ("12", "not 12"),
        ('{"instruction": "a"}', 'not ["instruction"]'),
        ('{"instruction": "a", "output": null}', '"output" is missing'),
        ('{"instruction": " ", "output": "b"}', '"instruction" is missing'),
        ('{"instruction": "a", "output": "\\ud83d"}', "half of a character"),
        ('{"messages": "hello"}', "should be a list"),
        ('{"messages": [{"role": "bot", "content": "a"}]}', "not 'bot'"),
        (json.dumps({"messages": chat("a")}), "nothing to learn"),
        (json.dumps({"messages": chat("a", None)}), "message 2 is missing"),
        (json.dumps({"messages": chat([{"image_url": "a"}], "b")}), "not text"),
    ],
)
def test_a_bad_row_is_named_by_its_line(read, row, cause):
    good = json.dumps(MESSAGES[0])
    for text in (f"{good}\n\n{row}\n{good}\n", f"[\n{good},\n{row},\n{good}]"):
        with pytest.raises(CourseError, match=r"my chats\.jsonl, line 3: [^\n]*$") as refusal:
            read(text, newline="\r\n")
        assert cause in str(refusal.value)


def test_a_file_with_no_rows_or_no_file_is_refused(read, tmp_path):
    for text in ("", "[]\n"):
        with pytest.raises(CourseError, match="holds no examples"):
            read(text)
    for path in (tmp_path, tmp_path / "absent.json"):
        with pytest.raises(CourseError, match="can't be read"):
            read_conversations(path)


def test_no_held_out_prompt_is_trained_on():
    training, held_out = hold_out([chat(f"q{i % 50}", f"a{i}") for i in range(150)])
    assert (len(training), len(held_out)) == (135, 5)
    assert not {c[0]["content"] for c in training} & {c[0]["content"] for c in held_out}
    with pytest.raises(CourseError, match="two different questions"):
        hold_out([chat("a", "b")] * 3)


def test_few_long_conversations_are_held_out():
    assert len(hold_out([chat(str(i), "word " * 1000) for i in range(1000)])[1]) == 4


def test_a_short_prompt_is_held_out_before_one_that_may_not_fit():
    short = chat("a", "b")
    assert hold_out([short, *(chat(str(i) * 5000, "b") for i in range(9))])[1] == [short]


def test_the_lessons_examples_are_made_up_offline_and_kept_once_downloaded(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(instructions, "course_folder", lambda: tmp_path)
    monkeypatch.setattr(instructions, "download", lambda url, sha256: None)
    assert len(hold_out(instructions.load_instructions())[1]) >= 20
    assert "made up" in capsys.readouterr().out
    monkeypatch.setattr(instructions, "download", lambda url, sha256: json.dumps(ALPACA).encode())
    assert instructions.load_instructions() == CHATS
    monkeypatch.delattr(instructions, "download")
    assert instructions.load_instructions() == CHATS
    assert "Raschka" in capsys.readouterr().out
