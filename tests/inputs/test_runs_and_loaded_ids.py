"""Inputs with ids: runs, dicts and loaded tables."""

import numpy as np
import pytest

import retreval
from retreval import Embeddings, InputError, Relevance, Run
from retreval.inputs.ids import Loaded

pytestmark = pytest.mark.filterwarnings("ignore:.*are tied")

RUN = {"a": {"x": 1.0, "y": 1.0, "z": 3.0}, "unjudged": {"x": 1.0}}
QRELS = {"a": {"x": 1, "w": 2}, "missing": {"x": 1}}


def ids(text):
    return np.array(list(text), dtype=object)


def test_a_run_is_scored_as_trec_eval_does(engine):
    result = engine.evaluate(Run.from_dict(RUN), Relevance.from_dict(QRELS))

    # z, then y before x; w is not retrieved.
    assert result.row_ids.tolist() == ["a", "missing"]
    assert result.per_query("mAP").tolist() == pytest.approx([1 / 3 / 2, 0])
    assert result["nDCG@10"] == pytest.approx((1 / 2) / (2 + 1 / np.log2(3)) / 2)
    assert (result.to_dict()["missing_from_run"], result.to_dict()["only_in_run"]) == (1, 1)


def test_missing_queries_can_be_left_out():
    result = retreval.evaluate(RUN, QRELS, protocol="trec", missing="skip", curves=True)

    assert result["MRR"] == pytest.approx(1 / 3)
    assert np.isnan(result.per_query("MRR")[1])
    assert result.directions["rows"].curves.hit[-1] == 1


def test_a_document_that_was_never_judged_can_be_ignored():
    result = retreval.evaluate(
        RUN, QRELS, "MRR", ties="last", ignore={"a": {"z": 1}, "?": {"x": 1}}
    )

    assert result.per_query("MRR")[0] == 1 / 2


def test_top_k_without_scores_is_in_rank_order():
    assert retreval.evaluate(Run.from_topk([[2, 0, -1]]), [[1, 0, 0, 1]], "mAP")["mAP"] == 1 / 2 / 2


def test_top_k_distances_with_self_excluded():
    run = Run.from_topk([[0, 2, 1], [1, 0, -1], [2, 0, 1]], [[0, 1, 2], [0, 1, np.nan], [0, 1, 2]])

    result = retreval.evaluate(
        run,
        Relevance.from_labels(list("aab")),
        "MRR",
        protocol="metric-learning",
        lower_is_better=True,
    )

    np.testing.assert_equal(result.per_query("MRR"), [0.5, 1, np.nan])


def test_rows_and_columns_are_matched_by_id(engine):
    scores = Loaded(engine.put(np.array([[1, 2, 3], [3, 1, 2]])), ids("qp"), ids("zxy"))
    grades = Loaded(np.array([[1, 0, 0], [0, 1, 0]]), ids("pq"), ids("xyz"))
    junk = Loaded(np.array([[0, 0, 0], [1, 0, 0]]), ids("qp"), ids("yxz"))

    result = engine.evaluate(scores, grades, "mean_rank", ignore=junk)

    assert result.row_ids.tolist() == ["p", "q"]
    assert result.per_query("mean_rank").tolist() == [2, 1]


def test_pandas_default_numbering_beside_real_ids_gives_positions():
    grades = Loaded(np.eye(2), ids("ba"), ids("10"))

    assert retreval.evaluate(Loaded(1 - np.eye(2), ids("01"), ids("01")), grades, "P@1")["P@1"] == 1


def test_embeddings_are_matched_to_labels_by_id(engine):
    points = Loaded(np.array([[1.0, 0], [0, 1], [2, 0.1], [0.1, 2]]), ids("pqrs"))
    labels = Relevance.from_labels(Loaded(np.array([1, 1, 2, 2]), ids("prqs")))

    assert engine.evaluate(Embeddings(points), labels, protocol="metric-learning")["P@1"] == 1


def test_self_is_found_by_id_where_rows_and_columns_differ_in_order():
    grades = Loaded(np.ones((2, 2)) * [[1, 2], [2, 1]], ids("ab"), ids("ba"))

    assert retreval.evaluate(np.eye(2), grades, "DCG", exclude_self=True)["DCG"] == 1


@pytest.mark.parametrize("as_dict", [False, True])
def test_the_trec_protocol_breaks_a_tables_ties_by_id(engine, as_dict):
    scores = Loaded(np.zeros((1, 3)), ids("q"), ids("bca"))

    result = engine.evaluate(scores, {"q": {"b": 1}} if as_dict else [[1, 0, 0]], protocol="trec")

    assert result["MRR"] == 1 / 2


def test_a_nan_is_placed_in_the_callers_own_order():
    scores = Loaded(np.array([[1, 2], [np.nan, 3]]), ids("qp"), ids("yx"))

    with pytest.raises(InputError, match="NaN at row 1, column 0"):
        retreval.evaluate(scores, Loaded(np.eye(2), ids("pq"), ids("xy")), protocol="trec")


@pytest.mark.parametrize(
    ("call", "mention"),
    [
        (lambda: Run.from_topk([[0.5, 1]], [[0, 1]]), r"\(indices, scores\)"),
        (lambda: Run.from_topk([[0, 1]], [[1.0]]), "must be equal"),
        (lambda: Run.from_topk([[1, 0, 1]]), "item 1 twice in row 0"),
        (lambda: Run.from_topk([[0, -2]]), "-2 at row 0, column 1"),
        (lambda: Run.from_topk([[1, 0]], [[1, np.nan]]), "NaN at row 0, column 1"),
        (lambda: Run.from_dict({"q": {"d": np.nan}}), "NaN for query 'q'"),
        (lambda: retreval.evaluate(Run.from_topk([[2]]), [[1, 0]]), "all items"),
        (lambda: retreval.evaluate(Run.from_topk([[0]]), np.eye(2)), "1 queries"),
        (lambda: retreval.evaluate(Run.from_topk([[0]]), QRELS), "by id"),
        (lambda: retreval.evaluate(RUN, np.eye(2)), "by id"),
        (lambda: retreval.evaluate(np.eye(2), QRELS), "by id"),
        (lambda: retreval.evaluate(RUN, {"other": {"x": 1}}), "share no query"),
        (lambda: retreval.evaluate(RUN, QRELS, direction="both"), "columns cannot be ranked"),
        (lambda: retreval.evaluate(RUN, QRELS, "mean_rank"), "unknown.*'missing'"),
        (
            lambda: retreval.evaluate(Loaded(np.eye(2), ids("ab")), Loaded(np.eye(2), ids("ac"))),
            "only in relevance \\('c'\\)",
        ),
    ],
)
def test_bad_input_is_refused(call, mention):
    with pytest.raises(InputError, match=mention):
        call()
