"""The rewards notebook's sums, and the benchmark that runs the notebook's own loop."""

from benchmarks.rewards import lesson, measure


def test_the_sums_are_right_and_none_is_both_trained_on_and_held_out():
    names = lesson()
    training, held_out = (
        {names["tokenizer"].decode(row) for row in names[part].tolist()}
        for part in ("training", "held_out")
    )
    assert (len(training), len(held_out), len(training | held_out)) == (9000, 1000, 10_000)
    assert all(int(row[:2]) + int(row[3:5]) == int(row[:5:-1]) for row in training | held_out)


def test_a_few_steps_of_the_benchmark_leave_the_model_near_chance(monkeypatch):
    monkeypatch.setenv("GPTCOURSE_QUICK", "1")
    run = measure(seed=0)
    assert max(run["before"], run["after"]) < 0.05
