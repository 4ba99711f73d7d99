import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retreval import BlockScores, Embeddings, InputError, evaluate, explain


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
