"""The published script's figures on the real EPIC-KITCHENS-100 annotations."""

import ast

import numpy as np
import pandas as pd
import pytest

import retreval
from retreval import InputError, Relevance, compat

pytestmark = pytest.mark.slow

# graded_mAP over rows and columns, then nDCG@R.
PUBLISHED = {
    "noise": (0.056909520735, 0.055696681986, 0.107935679161, 0.109477206478),
    "signal": (0.573459269607, 0.534331214107, 0.560506431719, 0.539845083491),
}


@pytest.fixture(scope="module")
def relevance(shared_data):
    return Relevance.from_epic(shared_data / "epic-kitchens")


@pytest.fixture(scope="module")
def grades(shared_data):
    folder = shared_data / "epic-kitchens"
    clips = pd.read_csv(folder / "EPIC_100_retrieval_test.csv", index_col="narration_id")
    sentences = pd.read_csv(folder / "EPIC_100_retrieval_test_sentence.csv").narration_id
    rows = clips.index.get_indexer(sentences)
    nouns = np.zeros((len(clips), 300))
    for row, listed in enumerate(clips.all_noun_classes):
        nouns[row, ast.literal_eval(listed)] = 1
    shared, sizes, verbs = nouns @ nouns[rows].T, nouns.sum(axis=1), clips.verb_class.to_numpy()
    grades = (
        (verbs[:, None] == verbs[rows]) + shared / (sizes[:, None] + sizes[rows] - shared)
    ) / 2
    assert (np.count_nonzero(grades), np.count_nonzero(grades == 1)) == (4_224_956, 62_535)
    return grades


@pytest.fixture(scope="module")
def scores(grades):
    noise = np.random.default_rng(0).standard_normal(grades.shape)
    return {"noise": noise, "signal": 0.5 * grades + 0.15 * noise}


def four_figures(result, names=("graded_mAP", "nDCG@R")):
    return [side[name] for name in names for side in (result.rows, result.columns)]


@pytest.mark.parametrize("kind", PUBLISHED)
@pytest.mark.parametrize("kernel", ["sort", "count"])
def test_leaderboard_figures(relevance, scores, kind, kernel):
    result = retreval.evaluate(scores[kind], relevance, kernel=kernel)

    assert result.engine == f"numpy:{kernel}"
    assert four_figures(result) == pytest.approx(PUBLISHED[kind], abs=1e-9)


@pytest.mark.parametrize("kind", PUBLISHED)
def test_leaderboard_figures_through_compat(grades, scores, kind):
    found = [*compat.get_mAP(scores[kind], grades)[:2], *compat.get_nDCG(scores[kind], grades)[:2]]

    assert found == pytest.approx(PUBLISHED[kind], abs=1e-9)
    assert compat.calculate_mAP(scores[kind].T, grades.T) == pytest.approx(found[1], abs=1e-12)


def test_textbook_figures_from_dense_grades(grades, scores):
    names = ["mAP(rel=1)", "nDCG"]

    result = retreval.evaluate(scores["signal"], grades, names, direction="both")

    assert result.engine == "numpy:count"
    assert four_figures(result, names) == pytest.approx(
        [0.299190825181, 0.234243039394, 0.846644464935, 0.853550908572], abs=1e-9
    )


def test_one_text_a_clip_is_told_which_columns_to_take(relevance):
    assert (relevance.row_ids[relevance.sentence_rows] == relevance.column_ids).all()
    with pytest.raises(InputError, match=r"scores\[:, relevance.sentence_rows\]"):
        retreval.evaluate(np.broadcast_to(0.0, (9668, 9668)), relevance)
