import csv
import json
from pathlib import Path

import numpy as np
import pytest

CLIPS, SENTENCES = "EPIC_100_retrieval_test.csv", "EPIC_100_retrieval_test_sentence.csv"
# graded_mAP for rows and columns, then nDCG@R, from the script that papers use.
PUBLISHED = {
    "noise": [0.056909520735, 0.055696681986, 0.107935679161, 0.109477206478],
    "model": [0.573459269607, 0.534331214107, 0.560506431719, 0.539845083491],
}


@pytest.fixture(scope="module")
def real_scores(shared_data, tmp_path_factory):
    def rows_of(name):
        return list(csv.DictReader((shared_data / "epic-kitchens" / name).read_text().splitlines()))

    clips = rows_of(CLIPS)
    row_of = {clip["narration_id"]: row for row, clip in enumerate(clips)}
    sentences = [row_of[sentence["narration_id"]] for sentence in rows_of(SENTENCES)]
    verbs = np.array([int(clip["verb_class"]) for clip in clips])
    nouns = np.zeros((len(clips), 300))
    for row, clip in enumerate(clips):
        nouns[row, json.loads(clip["all_noun_classes"])] = 1
    grades = nouns @ nouns[sentences].T
    grades /= nouns.sum(axis=1)[:, None] + nouns[sentences].sum(axis=1) - grades
    grades += verbs[:, None] == verbs[sentences]
    grades /= 2
    noise = np.random.default_rng(0).standard_normal(grades.shape)
    folder = tmp_path_factory.mktemp("epic")
    np.save(folder / "noise.npy", noise)
    np.save(folder / "model.npy", 0.5 * grades + 0.15 * noise)
    del grades, noise
    yield folder
    for file in folder.iterdir():
        file.unlink()


@pytest.mark.parametrize("kernel", ["count", "sort"])
@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.slow
def test_the_published_scripts_figures(shell, shared_data, real_scores, name, kernel):
    found = shell.json(
        f"score '{real_scores / name}.npy' --epic '{shared_data}/epic-kitchens' --kernel {kernel}"
    )

    figures = [figure[way] for figure in found["metrics"].values() for way in ("rows", "columns")]
    assert figures == pytest.approx(PUBLISHED[name], abs=1e-9)
    assert found["engine"] == f"numpy:{kernel}"


@pytest.fixture
def small(shell):
    """Clips a and b share their classes; the sentences are those of c and a."""
    Path("epic").mkdir()
    header = "narration_id,verb_class,all_noun_classes"
    shell.write(f"epic/{CLIPS}", header, "a,0,[1]", "b,0,[1]", "c,1,[2]")
    shell.write(f"epic/{SENTENCES}", "narration_id,narration", "c,cut", "a,wash")
    shell.write("ids.csv", ",b,c,a", "c,3,6,7", "a,5,1,9", "b,2,4,8")
    shell.write("numbered.csv", ",0,1,2", "0,9,5,1", "1,8,2,4", "2,7,3,6")
    return shell


@pytest.mark.parametrize("file", ["scores.npy", "ids.csv", "numbered.csv"])
def test_a_column_for_each_clip_is_narrowed_to_the_sentences(small, file):
    line = f"score {file} --epic epic -m MRR"

    found = small.figure(line, warns="columns of the 2 sentences were selected")
    assert found == pytest.approx((1 + 1 + 1 / 2) / 3)


def test_a_vector_for_each_clip_is_narrowed_to_the_sentences(small):
    line = "score --queries scores.npy --items relevance.npy --similarity dot --epic epic -m MRR"

    found = small.figure(line, warns="vectors of the 2 sentences were selected")
    assert found == pytest.approx((1 + 1 + 1 / 2) / 3)


def test_a_shuffled_square_matrix_needs_ids_on_both_axes(small):
    small.write("rows.csv", "c,3,6,7", "a,5,1,9", "b,2,4,8")

    assert "only one of its two axes" in small.refuses("score rows.csv --epic epic")


def test_the_annotations_are_not_overwritten(small):
    assert "is an input" in small.refuses(f"score scores.npy --epic epic --per-query epic/{CLIPS}")


@pytest.mark.parametrize(("only", "expected"), [("verbs", 1), ("nouns", 1 / 2)])
def test_only_grades_by_the_verbs_or_the_nouns(small, only, expected):
    header = "narration_id,verb_class,all_noun_classes"
    small.write(f"epic/{CLIPS}", header, "a,0,[1]", "b,0,[2]", "c,1,[2]")
    small.save(clips=[[0, 1], [0, 1], [1, 0]])

    mean = small.figure(f"score clips.npy --epic epic --only {only} -m MRR")

    assert mean == pytest.approx((1 + expected + 1) / 3)
