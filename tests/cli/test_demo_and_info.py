from collections import Counter
from functools import partial

import numpy as np
import pytest

import retreval
from retreval.cli import demo_data as demo
from retreval.cli import info


def grades_of(label_sets, rows):
    def jaccard(queries, items):
        return np.array([[len(q & i) / len(q | i) for i in items] for q in queries[:rows]])

    return sum(jaccard(*sets) for sets in label_sets) / 2


@pytest.mark.slow
def test_generated_data_has_the_shape_and_density_of_the_real_set():
    scores, label_sets = demo.generate()
    clips, sentences = (Counter(zip(*sets, strict=True)) for sets in zip(*label_sets, strict=True))
    grades = grades_of(label_sets, rows=200)

    assert (scores.shape, scores.dtype) == ((9668, 3842), np.float32)
    assert clips.keys() == sentences.keys()  # so every query has a grade of 1
    assert len(clips) == pytest.approx(1979, rel=0.1)
    assert sum(clips[key] * sentences[key] for key in clips) == pytest.approx(62_535, rel=0.1)
    assert (grades > 0).mean() == pytest.approx(4_224_956 / scores.size, rel=0.1)
    assert np.std(scores[:200] - 0.5 * grades) == pytest.approx(0.15, rel=0.005)


def test_the_seed_fixes_the_generated_data():
    first, again, other = (demo.generate((5, 7), seed)[0] for seed in (1, 1, 2))

    assert (first == again).all() and (first != other).any()


def test_demo_scores_the_generated_data(shell, monkeypatch):
    monkeypatch.setattr(demo, "generate", partial(demo.generate, (60, 30)))
    scores, label_sets = demo.generate()

    expected = retreval.evaluate(scores, grades_of(label_sets, rows=60))

    found = shell.json("demo")["metrics"]
    assert {name: found[name]["mean"] for name in found} == pytest.approx(dict(expected))


def test_info_checks_both_kernels(shell):
    lines = [line.split() for line in shell.succeeds("info").stdout.splitlines()]

    assert ["numpy", "cpu", "sort", "ok"] in lines and ["numpy", "cpu", "count", "ok"] in lines


def test_info_says_what_to_install(shell, monkeypatch):
    monkeypatch.setattr(info, "find_spec", lambda _: None)

    printed = shell.succeeds("info").stdout

    assert all(f'".[{extra}]"' in printed for extra in ("torch", "cuda13", "plot"))


def test_info_fails_on_a_wrong_answer(shell, monkeypatch):
    evaluate = retreval.evaluate

    def wrong_ties(*inputs, **arguments):
        return evaluate(*inputs, **arguments | {"ties": "last"})

    monkeypatch.setattr(info, "find_spec", lambda _: None)
    monkeypatch.setattr("retreval.evaluation.evaluate.evaluate", wrong_ties)

    done = shell.run("info")

    assert done.exit_code == 1 and "FAILED: the rows gave" in done.stdout
