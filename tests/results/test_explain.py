import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

from retreval import BlockScores, Embeddings, InputError, Relevance, evaluate, explain


def test_the_top_and_then_the_best_relevant_items_beyond():
    run = {"q": {"a": 5, "b": 4, "c": 3, "d": 2, "e": 1}}

    found = explain(run, {"q": {"b": 1, "e": 2, "lost": 3}}, "q", k=2)

    assert found.fillna(0).to_dict("list") == {
        "rank": [1, 2, 5, 0],
        "item": ["a", "b", "e", "lost"],
        "score": [5, 4, 1, 0],
        "grade": [0, 1, 2, 3],
    }


@settings(max_examples=30)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["first", "last", "best", "worst"]),
    st.sampled_from(["matrix", "embeddings", "qrels", "run"]),
)
def test_its_ranks_are_those_that_evaluate_used(seed, ties, form):
    random = np.random.default_rng(seed)
    scores, grades = random.integers(3, size=(2, 4, 12))
    ignored = random.random((4, 12)) < 0.2
    grades[:, 0], ignored[:, 0] = 1, False
    source = scores if form == "matrix" else Embeddings(np.eye(4), scores.T, "dot")
    relevance, options = grades, {"metrics": "DCG", "ties": ties, "ignore": ignored}
    if form in ("qrels", "run"):
        source = Embeddings(np.eye(4), scores.T, "dot", list("pqrs"), range(12))
        run, relevance, options["ignore"] = (
            {query: dict(enumerate(row)) for query, row in zip("pqrs", of, strict=True)}
            for of in (scores, grades, ignored)
        )
        source = run if form == "run" else source

    found = explain(source, relevance, 2, k=12, **options)

    assert len(found) == 12 - ignored[2].sum()
    gain = (found["grade"] / np.log2(found["rank"] + 1)).sum()
    assert gain == pytest.approx(evaluate(source, relevance, **options).per_query("DCG")[2])


@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([3, 12, 500]))
def test_a_few_items_have_the_ranks_that_scipy_gives_them(seed, k, levels):
    random = np.random.default_rng(seed)
    scores, grades = random.integers(levels, size=(1, 60)), random.random((1, 60)) < 0.2
    ignored = random.random(60) < 0.2
    ranks = np.full(60, np.nan)
    ranks[~ignored] = rankdata(-scores[0, ~ignored])

    found = explain(scores, grades, 0, k=k, ignore=ignored)

    assert found["rank"].tolist() == ranks[found["item"]].tolist()
    assert found["rank"][:k].tolist() == np.sort(ranks)[:k].tolist()
    beyond = np.setdiff1d(np.flatnonzero(grades[0] & ~ignored), found["item"][:k])
    assert found["rank"][k:].tolist() == np.sort(ranks[beyond])[:k].tolist()


def test_known_answers_take_no_rank_unless_they_are_the_one_asked_for():
    found = explain([[4, 3, 2]], [[0, 0, 1]], 0, protocol="link-prediction", ignore=[1, 0, 1])

    assert found[["rank", "item"]].to_numpy().tolist() == [[1, 1], [2, 2]]


def test_systems_stand_side_by_side_with_texts():
    systems = {"old": {"q": ["a", "b"]}, "new": {"q": ["b", "a"]}}
    texts = ({"q": "a pet"}, {"a": "a car", "b": "a cat"})

    found = explain(systems, {"q": ["b"]}, "q", k=1, side_by_side=True, texts=texts)

    assert found["old"]["text"].tolist() == ["a car", "a cat"]
    assert found["new"].dropna().to_numpy().tolist() == [[1, "b", 2, 1, "a cat"]]
    assert found.attrs["query_text"] == "a pet"
    with pytest.raises(InputError, match="side_by_side=True"):
        explain(systems, {"q": ["b"]}, "q")


def test_a_list_of_texts_goes_with_the_scores():
    scores = pd.DataFrame([[1, 2]], ["q"], ["b", "a"])
    grades = pd.DataFrame([[1, 0]], ["q"], ["a", "b"])

    assert explain(scores, grades, "q", texts=["B", "A"])["text"].tolist() == ["A", "B"]
    with pytest.raises(InputError, match="3 entries, but there are 2 columns"):
        explain(scores, grades, "q", texts=["B", "A", "C"])


def test_epics_narrations_are_shown(shared_data):
    relevance = Relevance.from_epic(shared_data / "epic-kitchens")
    scores = np.broadcast_to(-np.arange(3842.0), relevance.shape)

    found = explain(scores, relevance, "P01_11_0", k=1)

    assert found.attrs["query_text"] == found["text"][0] == "take plate"


def test_one_query_costs_only_its_own_scores():
    cells = []

    def block(rows, columns):
        cells.append((rows.stop - rows.start) * (columns.stop - columns.start))
        return np.add.outer(np.arange(500)[rows], np.arange(40)[columns])

    found = explain(BlockScores(block, (500, 40)), np.eye(500, 40), 7, k=1, direction="columns")

    assert found[["rank", "item"]].to_numpy().tolist() == [[1, 499], [493, 7]]
    assert sum(cells) <= 501


def test_distances_are_shown_negated_and_squared():
    found = explain(Embeddings([[100, 0]], [[103, 4], [101, 0]], "euclidean"), [[1, 0]], 0)

    assert found["score"].tolist() == [-1, -25]


def test_an_unknown_query_is_told_the_known_ones():
    with pytest.raises(InputError, match=r"'r' is not among the rows.*'q'.*0 to 0"):
        explain({"q": ["a"]}, {"q": ["a"]}, "r")
