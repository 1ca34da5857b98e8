import random

import pytest

from gptcourse.errors import CourseError
from gptcourse.text import load_corpus, load_text, name_of, reading, use_text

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


def test_a_missing_relative_path_says_where_it_was_looked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CourseError, match="gone.txt does not exist") as caught:
        load_corpus("gone.txt")
    assert str(tmp_path.resolve()) in str(caught.value)


def test_a_relative_path_is_looked_for_here_and_then_in_the_courses_folder(write, monkeypatch):
    monkeypatch.chdir(write("{}", "course/notebooks/01_tokenizer.ipynb").parent)
    write(FRENCH, "course/books/a.txt")
    use_text("books/a.txt")
    write(CURLY, "course/notebooks/books/a.txt")
    assert (load_text(), load_text("books/a.txt")) == (FRENCH, CURLY)


def test_choosing_and_loading_describe_the_text_once(write, capsys):
    use_text(write(FRENCH.encode("utf-8-sig")))
    load_text()
    assert capsys.readouterr().out.count("characters") == 1
    assert load_corpus().encoding == "UTF-8"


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


HEADER = (
    "\ufeffThe Project Gutenberg eBook of A Tale\n\nThis ebook is for the use of anyone, under the "
    "terms\nof the Project Gutenberg License.\n\nTitle: A Tale\n\n"
    "*** START OF THE PROJECT GUTENBERG EBOOK A TALE ***\n\n"
)
MARKER = "\n*** END OF THE PROJECT GUTENBERG EBOOK A TALE ***\n"
CLAUSES = ("\nA clause that names nobody.\n" * 40 + "\nOne on Project Gutenberg™ works.\n") * 5
LICENCE = f"{MARKER}{CLAUSES}\nYou can subscribe to hear about new\neBooks.\n"
OWN = f"My diary.\nI like Project Gutenberg™, and have read its licence.\n\n{CURLY}"


@pytest.mark.parametrize(
    ("content", "kept"),
    [
        (HEADER + FRENCH + LICENCE + OWN, [FRENCH, OWN]),
        (OWN + HEADER + FRENCH + LICENCE, [OWN, FRENCH]),
        (OWN.rstrip() + HEADER + FRENCH + LICENCE, [OWN, FRENCH]),
        (HEADER + FRENCH + LICENCE + OWN + HEADER + CHINESE + LICENCE, [FRENCH, OWN, CHINESE]),
        (FRENCH + MARKER + CURLY + HEADER + CHINESE, [FRENCH, CURLY, CHINESE]),
        (FRENCH + MARKER + CLAUSES + CURLY, [FRENCH, CURLY]),
        (f"{FRENCH}End of Project Gutenberg's A Tale, by\nNobody\n{LICENCE}{OWN}", [FRENCH, OWN]),
        (f"{FRENCH}End of the Project Gutenberg EBook of A Tale\n{CURLY}", [FRENCH, CURLY]),
        (
            f"{CURLY}**The Project Gutenberg Etext of A Tale**\nProject Gutenberg Etexts are free."
            f"\n*END*THE SMALL PRINT! FOR PUBLIC DOMAIN ETEXTS*END*\n{FRENCH}",
            [CURLY, FRENCH],
        ),
    ],
    ids=["after", "before", "glued", "between", "marker", "cut", "wrapped", "plain", "oldest"],
)
def test_text_around_a_gutenberg_book_is_kept(write, content, kept):
    assert load_text(write(content)) == "\n".join(kept)


ENGLISH = "She said that it was the best of the houses in the town, and that they would stay.\n" * 9


@pytest.mark.parametrize("text", [CURLY, JAPANESE, FRENCH, f"{ENGLISH}“Yes.”\n"], ids="cjfe")
@pytest.mark.parametrize(
    ("before", "after"), [(b"\x9e", b""), (b"", b"\xe9\n"), (b"", "語".encode()[:2])]
)
def test_damaged_utf8_is_refused_until_it_is_named(write, text, before, after):
    path = write(before + text.encode() + after)
    with pytest.raises(CourseError, match='my text.txt looks like UTF-8.*encoding="utf-8"'):
        load_text(path)
    corpus = load_corpus(path, "utf-8")
    assert corpus.text.strip("\ufffd\n") == text.strip("\n")
    assert corpus.notes == ("Replaced 1 damaged character in my text.txt with U+FFFD.",)


def test_a_replacement_character_in_the_file_is_not_damage(write):
    corpus = load_corpus(write(f"{FRENCH}\ufffd"))
    assert (corpus.text, corpus.notes) == (f"{FRENCH}\ufffd", ())


def test_a_wild_guess_is_refused(write):
    table = '{"instruction":"café","output":"naïve"}\n' * 20
    with pytest.raises(CourseError, match="can't be told for sure.*name its encoding"):
        load_text(write(table.encode("cp1252")))
    assert load_text(write(table.encode("cp1252")), "cp1252") == table


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_binary_files_are_skipped_whatever_encoding_is_named(write, encoding):
    write(random.Random(0).randbytes(5000), "notes/photo.jpg")
    corpus = load_corpus(write(FRENCH.encode(encoding), "notes/a.txt").parent, encoding)
    assert corpus.text == FRENCH and "photo.jpg" in corpus.notes[0]


@pytest.mark.parametrize(
    "name",
    [
        "venv/lib/module.py",
        "any name/pyvenv.cfg",
        "site/node_modules/index.js",
        "my-run/run.json",
        "work/text.json",
    ],
)
def test_libraries_runs_and_saved_work_never_join_a_folders_text(write, name, tmp_path):
    write(FRENCH)
    write(CURLY, write(CODE, name).with_name("after.txt"))
    corpus = load_corpus(tmp_path)
    assert corpus.text == FRENCH and "Left out folders" in corpus.notes[0]


@pytest.mark.parametrize("function", [use_text, load_text])
@pytest.mark.parametrize("path", ["", " ", '""'])
def test_an_empty_path_is_not_the_working_directory(write, monkeypatch, function, path):
    monkeypatch.chdir(write(FRENCH).parent)
    with pytest.raises(CourseError, match="path is empty"):
        function(path)


@pytest.mark.parametrize("form", ['"{}"', "'{}'", ' "{}"\n', "{} "])
def test_a_pasted_path_is_found(write, form):
    use_text(form.format(write(FRENCH)))
    assert load_text() == FRENCH


def test_backslashes_that_python_took_for_escapes_are_explained():
    with pytest.raises(CourseError, match="Put an r before"):
        use_text("C:\temp\notes.txt")


def test_the_work_folder_may_start_from_home(write, monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("GPTCOURSE_WORK", "~/gpt")
    monkeypatch.chdir(tmp_path)
    use_text(write(FRENCH))
    assert (tmp_path / "home" / "gpt" / "text.json").is_file()


def test_the_advice_runs_as_printed_in_a_notebook_with_no_imports(write, monkeypatch, capsys):
    write(CURLY, "course/data/input.txt")
    monkeypatch.chdir(write(FRENCH, "path/to/your.txt").parents[2])
    for expected in (CURLY, FRENCH, CURLY):
        assert load_text() == expected
        exec(capsys.readouterr().out.rpartition(": ")[2], {})


def test_an_old_chardet_asks_for_a_restart(write, monkeypatch):
    monkeypatch.setattr("chardet.__version__", "5.2.0")
    with pytest.raises(CourseError, match="chardet 5.2.0.*Restart"):
        load_text(write(FRENCH))


def test_a_text_is_named_after_its_file_or_folder(write, monkeypatch):
    monkeypatch.chdir(write(FRENCH, "notes/diary.txt").parent)
    assert (load_corpus("diary.txt").name, load_corpus(".").name) == ("diary.txt", "notes")
    assert (name_of(load_text("diary.txt")), name_of("never read")) == ("diary.txt", None)
