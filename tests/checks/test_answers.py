"""Answers as learners type them, right and wrong. They are model-labelled."""

import re
from pathlib import Path

from gptcourse import checks

ID = r"[A-Z]-[a-z][\w-]*"


def test_each_answer_gets_its_verdict(answer, define):
    verdict = checks.judge(*define(answer.source))
    if answer.label == "right":
        assert (verdict.state, verdict.notes) == ("passed", {}), verdict.message
    elif answer.label.endswith("(advice)"):
        assert verdict.state == "passed", verdict.message
        assert answer.label.split()[0] in verdict.notes
    else:
        assert (verdict.state, verdict.diagnosis) == ("failed", answer.label), verdict.message


def diagnoses():
    modules = Path(checks.__file__).parent.glob("*.py")
    return {found for m in modules for found in re.findall(f'"({ID})"', m.read_text("utf-8"))}


def test_each_diagnosis_has_an_answer_that_gets_it(answers):
    assert {answer.label.split()[0] for answer in answers} - {"right"} == diagnoses()


def test_the_docs_list_each_diagnosis():
    page = (Path(__file__).parents[2] / "docs" / "diagnoses.md").read_text("utf-8")
    assert set(re.findall(f"`({ID})`", page.partition("## The ids")[2])) == diagnoses()
