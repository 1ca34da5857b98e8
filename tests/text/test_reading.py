import random

import pytest

from gptcourse.errors import CourseError
from gptcourse.text import load_corpus, load_text, reading, use_text

FRENCH = "Le garçon a mangé à la crêperie, près de l'hôtel où il était né.\n\tDéjà l'été !  \n" * 12
CURLY = "“It’s a café,” she said — and the naïve waiter charged €5 for the view…\n" * 12
JAPANESE = "今日は天気が良いので、友達と公園へ散歩に行きました。\n" * 30
CHINESE = "今天的天气很好，我和朋友一起去公园散步，然后回家吃饭。\n" * 30
CODE = 'if cost < 3:\n\tprint("$\\\\n<b>")   \n\x0c\n\n' * 30
LATE_ACCENT = "A plain line of English.\n" * 10_000 + "Then they met at the café, naïvely.\n"


@pytest.fixture
def write(tmp_path):
    def write(content, name="my text.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"], ids=["LF", "CRLF", "CR"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CURLY, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        (FRENCH, "latin-1"),
        (JAPANESE, "shift_jis"),
        (CHINESE, "gb18030"),
        (CODE, "ascii"),
        (LATE_ACCENT, "utf-8"),
        (LATE_ACCENT, "cp1252"),
        (LATE_ACCENT + "“Five €,” — she said.", "cp1252"),
    ],
    ids=lambda value: ascii(value[:9]),
)
def test_every_way_of_saving_gives_the_same_text(write, text, encoding, newline):
    assert load_text(write(text.replace("\n", newline).encode(encoding))) == text


def test_a_named_encoding_wins(write):
    assert load_text(write(FRENCH), "latin-1") == FRENCH.encode().decode("latin-1")
    assert load_text(write(FRENCH.encode("utf-8-sig")), "utf-8") == FRENCH


@pytest.mark.parametrize("encoding", ["ascii", "klingon", "hex"])
def test_a_wrong_encoding_is_named(write, encoding):
    with pytest.raises(CourseError, match=f"my text.txt.*{encoding}"):
        load_text(write(FRENCH), encoding)


START = "The Project Gutenberg eBook\n\n*** START OF THE PROJECT GUTENBERG EBOOK A\nTALE ***\n\n"
END = "\n*** END OF THE PROJECT GUTENBERG EBOOK A TALE ***\nThe licence.\n"


@pytest.mark.parametrize(
    "book", [START + FRENCH + END, FRENCH + "\nEnd of Project Gutenberg's A Tale\n", START + FRENCH]
)
def test_gutenbergs_wrapping_is_removed_and_the_user_is_told(write, book, capsys):
    assert load_text(write(book)) == FRENCH
    assert "Removed Project Gutenberg's" in capsys.readouterr().out


def test_books_joined_in_one_file_are_all_kept(write):
    text = load_text(write(START + FRENCH + END + START + CURLY + END))
    assert FRENCH in text and CURLY in text and "licence" not in text and "eBook" not in text


def test_a_mention_of_gutenberg_removes_nothing(write, capsys):
    essay = f"\n{FRENCH}That was not the\nend of Project Gutenberg.\n{CURLY}\n"
    corpus = load_corpus(write(essay))
    assert (corpus.text, corpus.notes) == (essay, ())
    assert capsys.readouterr() == ("", "")


def test_a_folder_is_read_in_order_without_hidden_or_binary_files(write):
    write(CURLY.encode("utf-16"), "books/b/2.md")
    write(START + FRENCH + END, "books/a.txt")
    write("secret", "books/.git/config")
    write(b"", "books/empty.txt")
    corpus = load_corpus(write(b"%PDF-1.7", "books/scan.pdf").parent)
    assert corpus.text == f"{FRENCH}\n{CURLY}"
    assert "scan.pdf" in corpus.notes[-1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (" \n" * 600, "is empty"),
        ("Too few words.", "too short"),
        ("a" * 600, "only repeats"),
        (b"%PDF-1.4\n" + b"1 0 obj\n" * 100, "a PDF"),
        (b"PK\x03\x04word/document.xml", "Word"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Word"),
        (random.Random(0).randbytes(5000), "binary"),
    ],
    ids=lambda value: ascii(value[:9]),
)
def test_an_unusable_file_gets_one_line_with_its_name_and_the_cause(write, content, cause):
    with pytest.raises(CourseError, match=f"my text.txt .*{cause}") as caught:
        load_text(write(content))
    assert "\n" not in str(caught.value)


def test_a_missing_path_and_an_empty_folder_are_refused(tmp_path):
    with pytest.raises(CourseError, match="gone.txt does not exist"):
        load_text(tmp_path / "gone.txt")
    with pytest.raises(CourseError, match="holds no text files"):
        load_text(tmp_path)


def test_a_text_over_the_limit_is_refused_unread(write, monkeypatch):
    assert reading.MAX_BYTES >= 200_000_000
    monkeypatch.setattr(reading, "MAX_BYTES", 100)
    monkeypatch.delattr(reading, "decode")
    with pytest.raises(CourseError, match="too large"):
        load_text(write(FRENCH))


def test_a_choice_is_remembered_from_any_folder_and_copies_nothing(write, monkeypatch, course):
    path = write(FRENCH.encode("cp850"))
    monkeypatch.chdir(path.parent)
    use_text(path.name, "cp850")
    monkeypatch.chdir(path.parent.parent)
    with pytest.raises(CourseError):
        use_text(write(b"", "empty.txt"))
    assert load_text() == FRENCH
    assert not course.exists()


def test_an_argument_beats_the_environment_which_beats_the_choice(write, monkeypatch):
    use_text(write(FRENCH))
    monkeypatch.setenv("GPTCOURSE_TEXT", str(write(CURLY, "other.txt")))
    assert load_text() == CURLY
    assert load_text(write(CODE, "code.py")) == CODE


def test_a_choice_that_has_gone_says_how_to_make_another(write, tmp_path):
    use_text(path := write(FRENCH))
    path.unlink()
    with pytest.raises(CourseError, match="does not exist.*use_text"):
        load_text()
    write("[", "work/text.json")
    with pytest.raises(CourseError, match="damaged.*use_text"):
        load_text()
