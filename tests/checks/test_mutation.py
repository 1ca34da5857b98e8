import random
import runpy
from pathlib import Path
from types import SimpleNamespace

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "mutation.py"


def test_a_sample_of_mutants_is_killed_or_explained():
    mutation = SimpleNamespace(**runpy.run_path(str(SCRIPT)))
    mutants, known = mutation.all_mutants(), mutation.known_survivors()
    assert known.keys() <= set(map(str, mutants))
    sample = random.Random(0).sample(mutants, 150)
    assert [str(m) for m in sample if mutation.survives(m) != (str(m) in known)] == []


def test_a_follow_up_that_is_named_is_mutated():
    mutants = runpy.run_path(str(SCRIPT))["all_mutants"](["dpo_loss"])
    assert {mutant.exercise for mutant in mutants} == {"dpo_loss"}
