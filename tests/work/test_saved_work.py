import copy
import inspect
import json
import os
import pickle
import re
from pathlib import Path

import pytest
import torch

from gptcourse.catalog import exercises
from gptcourse.cli import main
from gptcourse.errors import CourseError
from gptcourse.settings import work_folder
from gptcourse.tutor import CheckFailed
from gptcourse.work import keep_source, load_source, mine
from gptcourse.work.assembly import core_exercises, reference_part
from gptcourse.work.origin import functions_of
from gptcourse.work.parts import part_file, save_part, saved_parts

VOCAB = "def build_vocab(text):\n    return sorted({*text})  # MINE\n"


def test_untouched_it_is_the_reference_for_every_exercise(capsys):
    module = mine()
    assert all(getattr(module, name).__name__ == name for name in exercises())
    assert "solutions" not in module.__source__ and "SOLUTION" not in module.__source__
    assert mine(quiet=True) is module
    assert capsys.readouterr().out == "Every part is the reference's so far.\n"


def test_a_follow_up_may_import_from_its_module_and_is_not_assembled(run):
    source = mine().__source__
    imports = "from solutions.extras.bpe import *\nfrom solutions.extras.bpe import Pair"
    run(imports, exercises()["merge_pair"].answer + "  # MINE", "check(merge_pair)")
    assert "# MINE" in inspect.getsource(mine().merge_pair)
    assert mine().__source__ == source


@pytest.mark.parametrize("also_saved", [[], ["BPETokenizer"]])
def test_a_follow_up_uses_the_learners_other_follow_ups(also_saved):
    save_part("token_bytes", "def token_bytes(merges):\n    raise LookupError('MINE')")
    for name in also_saved:
        save_part(name, f"from solutions.extras.bpe import *\n{exercises()[name].answer}")
    with pytest.raises(LookupError, match="MINE"):
        mine().BPETokenizer({}).decode([97])


def test_its_models_can_be_copied_and_pickled():
    model = mine().Bigram(3)
    load_source(keep_source(mine().__source__))  # a second module with the same source
    assert pickle.loads(pickle.dumps(copy.deepcopy(model))).table.weight.equal(model.table.weight)


def test_one_short_line_says_whose_parts_are_in_it_at_every_point_of_the_course(capsys):
    for name in core_exercises():
        save_part(name, f"def {name}(): pass\n")
        mine()
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == len(core_exercises()) and max(map(len, lines)) < 170
    assert lines[0].startswith("Yours: build_vocab. ")
    line = lines[core_exercises().index("average_past")]
    assert line.startswith("Yours: all of notebooks 1, 2; average_past. ")
    assert lines[core_exercises().index("Head")].startswith("Yours: all of notebooks 1, 2, 3. ")
    assert lines[-2].startswith("From the reference: generate. ")
    assert lines[-1] == "Every part is yours."


def test_a_failing_or_blank_attempt_never_replaces_a_passing_one(run):
    run(VOCAB, "check(build_vocab)")
    with pytest.raises(CheckFailed):
        run("def build_vocab(text):\n    return list(text)", "check(build_vocab)")
    run(exercises()["build_vocab"].stub, "check(build_vocab)")
    assert "MINE" in mine().__source__


@pytest.mark.parametrize("newer", ["list(text)", "sorted(set(book))"])
def test_under_a_failed_check_the_older_answer_is_not_called_yours(run, newer, capsys):
    run(VOCAB, "check(build_vocab)")
    with pytest.raises(CheckFailed):
        run("book = 'a' * 500", VOCAB.replace("sorted({*text})", newer), "check(build_vocab)")
    mine()
    run(VOCAB, "check(build_vocab)", "mine()")
    _, under_failure, _, repaired = capsys.readouterr().out.splitlines()
    assert "earlier answer of yours for build_vocab" in under_failure
    assert "Yours" not in under_failure and repaired.startswith("Yours: build_vocab.")


def test_a_full_disk_keeps_the_last_answer_and_says_so(run, monkeypatch, capsys):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    run(VOCAB, "check(build_vocab)")
    monkeypatch.setattr(os, "fsync", full)
    run(VOCAB.replace("MINE", "NEWER"), "check(build_vocab)")
    assert "No space left" in capsys.readouterr().out
    assert "MINE" in mine().__source__


@pytest.mark.parametrize("damage", [b"def build_vocab(:", b"import gone_away", b"", b"\xff\x00"])
def test_a_part_that_no_longer_loads_is_reported_and_the_reference_stands_in(damage, capsys):
    save_part("build_vocab", VOCAB)
    part_file("build_vocab").write_bytes(damage)
    assert mine().build_vocab("ba") == ["a", "b"]
    assert "build_vocab no longer loads" in capsys.readouterr().out
    assert main(["progress"]) == 0
    assert "no longer loads" in capsys.readouterr().out
    assert part_file("build_vocab").read_bytes() == damage


def test_grading_neither_reads_nor_writes_the_work_folder(run, monkeypatch):
    save_part("build_vocab", VOCAB)
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    run(VOCAB.replace("MINE", "NEWER"), "check(build_vocab)")
    assert "MINE" not in mine().__source__
    assert load_source(keep_source(mine().__source__)).GPT
    assert [path.read_text() for path in work_folder().rglob("*.*")] == [VOCAB]


def test_progress_shows_what_is_done_and_what_comes_next(capsys):
    save_part("build_vocab", VOCAB)
    save_part("Head", reference_part("Head"))
    main(["progress"])
    table, _, last = capsys.readouterr().out.partition("\n\n")
    rows = re.findall(r"^(\S*) +(✓ done|· open)  ((?:.*,\n)*.*)", table, re.MULTILINE)
    done, still_open = (
        [name.strip() for _, state, names in rows if state == mark for name in names.split(",")]
        for mark in ("✓ done", "· open")
    )
    assert done == ["build_vocab", "Head"] and sorted(done + still_open) == sorted(core_exercises())
    assert max(map(len, table.splitlines())) <= 80
    titles = {title for title, _, _ in rows} - {"", "other"}
    assert "01_tokenizer" in titles
    assert all((Path(__file__).parents[2] / "notebooks" / f"{t}.ipynb").exists() for t in titles)
    assert last.endswith("Next: CharTokenizer, in notebook 1.\n")


def test_progress_shows_a_follow_up_once_begun_and_names_the_rest_in_their_order(capsys):
    for name in [*core_exercises(), "RMSNorm"]:
        save_part(name, f"def {name}(): pass\n")
    main(["progress"])
    table, _, last = capsys.readouterr().out.partition("\n\n")
    assert re.findall(r"extras/\w+", table) == ["extras/llama"] and "SwiGLU" in table
    assert "extras/: kv_cache, fine_tuning, rewards, byte_pair_encoding," in " ".join(last.split())


def test_a_print_that_is_left_in_is_named_where_it_will_run(capsys):
    save_part("build_vocab", "def build_vocab(text):\n    print(text)\n")
    save_part("split_data", "def split_data(data):\n    pass  # print(data)\n")
    mine()
    assert capsys.readouterr().out.endswith("There is a `print` in your build_vocab.\n")


def test_kept_source_outlives_later_edits_and_is_refused_if_changed():
    save_part("build_vocab", VOCAB)
    digest = keep_source(mine().__source__)
    save_part("build_vocab", VOCAB.replace("MINE", "NEWER"))
    assert "MINE" in load_source(digest).__source__
    (path := work_folder() / "sources" / f"{digest}.py").write_text("raise SystemExit")
    with pytest.raises(CourseError, match="changed"):
        load_source(digest)
    path.unlink()
    with pytest.raises(CourseError, match="missing"):
        load_source(digest)
    with pytest.raises(CourseError, match="not the hash"):
        load_source("../parts/tokenizer.build_vocab")


@pytest.mark.parametrize(
    "moved",
    [
        "x.to('cuda')",
        "x.to(torch.device('cuda:0'))",
        "x[:].cuda(non_blocking=True)",
        "x.to('mps' if x.device.type != 'mps' else 'cuda' if False else 'cpu')",
        "x.to(\n'mps'\nif len(x)\nelse 'cpu')",
    ],
)
def test_saved_code_that_names_a_gpu_runs_on_the_cpu_and_its_file_is_kept(moved):
    part = f"import torch\ndef split_data(x):\n    return {moved}, 'cuda' == 'cu' + 'da'\n"
    save_part("split_data", part)
    for module in (mine(), load_source(keep_source(part))):
        data, untouched = module.split_data(torch.ones(2))
        assert data.is_cpu and untouched
    assert part_file("split_data").read_text() == part


def test_answers_saved_by_version_0_1_open_whole():
    files = json.loads(Path(__file__).with_name("parts_of_0.1.json").read_text("utf-8"))
    (work_folder() / "parts").mkdir(parents=True)
    for name, part in files.items():
        (work_folder() / "parts" / name).write_text(part, "utf-8")
    my, names = mine(), [name.split(".")[-2] for name in files]
    for name, part in zip(names, files.values(), strict=True):
        first_lines = inspect.getsource(functions_of(getattr(my, name))[0]).splitlines()[:2]
        assert name in saved_parts().parts and "\n".join(first_lines) in part
    model, data = my.GPT(5, 8, 2, 1, 4), torch.arange(30) % 5
    assert my.estimate_loss(model, data, 2, 1) > 0
    written = torch.cat(list(my.stream(my.FoldedGPT(model.eval()), data[None, :2], 2, 0)), dim=1)
    assert written.equal(my.generate(model, data[None, :2], 2, 0)[:, 2:])
