import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from torchmetrics import MetricCollection
from torchmetrics.retrieval import RetrievalMAP

import retreval
from retreval import Embeddings, InputError, Relevance
from retreval.errors import InputWarning
from retreval.training import EmbeddingMetrics, ScoreMetrics

RNG = np.random.default_rng(0)
SCORES = torch.tensor(RNG.random((24, 24)), dtype=torch.float32)
GRADES = torch.tensor(RNG.integers(1, 3, (24, 24)) * (RNG.random((24, 24)) < 0.1))
MASK = RNG.random((24, 24)) < 0.2
POINTS, OTHERS = torch.tensor(RNG.standard_normal((2, 24, 5)))
LABELS = torch.tensor(RNG.integers(5, size=24))
NAMES = ["mAP", "nDCG@5", "median_rank", "bpref"]


@st.composite
def splits(draw, count=24, shuffled=False):
    """Batches of positions, some empty. Shuffled ones repeat a few, as a sampler's padding does."""
    order = np.arange(count)
    if shuffled:
        order = np.resize(
            np.random.default_rng(draw(st.integers(0, 99))).permutation(count), count + 2
        )
    return np.split(order, sorted(draw(st.lists(st.integers(0, count), max_size=4))))


def figures(metric):
    return {name: float(value) for name, value in metric.compute().items()}


def assert_same(metric, wanted):
    result, has_both = metric.result(), bool(wanted.rows and wanted.columns)
    assert figures(metric) == pytest.approx(wanted.flat() if has_both else dict(wanted), abs=1e-12)
    assert result.signature == wanted.signature
    assert result.to_dict()["empty_queries"] == wanted.to_dict()["empty_queries"]
    pd.testing.assert_frame_equal(result.to_frame("rows"), wanted.to_frame("rows"))


@given(
    splits(),
    st.sampled_from(
        [
            {"metrics": NAMES},
            {"metrics": NAMES, "empty": "zero", "lower_is_better": True},
            {"metrics": NAMES, "ignore": MASK[0], "judged_only": True},
            {"metrics": "mAP", "curves": True},
            {"protocol": "image-text"},
            {"protocol": "trec"},
        ]
    ),
)
def test_any_split_of_the_rows_gives_the_figures_of_the_whole(batches, options):
    metric = ScoreMetrics(**options)
    for rows in batches:
        metric.update(SCORES[rows], GRADES[rows])

    assert_same(metric, retreval.evaluate(SCORES, GRADES, **options))


@pytest.mark.slow
@given(
    splits(shuffled=True),
    st.sampled_from(["rows", "both"]),
    st.sampled_from([np.array, sparse.coo_matrix]),
)
def test_positions_restore_the_order_and_place_the_removed_pairs(batches, direction, form):
    options = {"direction": direction, "exclude_self": True}
    metric = ScoreMetrics(NAMES, ignore=form(MASK), **options)
    for rows in batches:
        metric.update(SCORES[rows], GRADES[rows], positions=rows, ignore=MASK.T[rows])

    wanted = retreval.evaluate(SCORES, GRADES, NAMES, ignore=MASK | MASK.T, **options)
    assert_same(metric, wanted)
    report = retreval.compare({"batches": metric.result(), "whole": wanted})
    assert "batches" in report.render()


@given(splits(24 * 24, shuffled=True), st.booleans())
def test_a_query_may_span_flat_batches(batches, as_text):
    queries = np.arange(24).repeat(24)
    queries = np.char.add("q", queries.astype(str)) if as_text else queries
    flat = (SCORES.ravel(), GRADES.ravel())
    metric = ScoreMetrics(NAMES)
    for rows in batches:
        metric.update(flat[0][rows], flat[1][rows], queries[rows].tolist(), positions=rows)

    assert_same(metric, retreval.evaluate(*flat, NAMES, indexes=queries))


def test_it_replaces_retrieval_map():
    ours, theirs = ScoreMetrics("mAP", empty="zero"), RetrievalMAP()
    batch = (SCORES, GRADES > 0, torch.arange(24)[:, None].expand(24, 24))

    assert float(ours(*batch)["mAP"]) == pytest.approx(float(theirs(*batch)), abs=1e-6)


@pytest.mark.slow
@given(splits(shuffled=True), st.sampled_from(["pairs", "one set", "labelled pairs", "text"]))
def test_any_split_of_embeddings_gives_the_figures_of_the_whole(batches, kind):
    items = OTHERS if "pairs" in kind else None
    labels = {"pairs": None, "text": np.array(list("abcde"))[LABELS]}.get(kind, LABELS)
    metric = EmbeddingMetrics(NAMES, "euclidean", direction="both", ignore=MASK)
    for rows in batches:
        given = (None if own is None else own[rows] for own in (POINTS, items, labels))
        metric.update(*given, positions=rows)

    relevance = np.eye(24) if labels is None else LABELS[:, None] == LABELS
    scores, options = Embeddings(POINTS, items, "euclidean"), {"exclude_self": items is None}
    assert_same(
        metric,
        retreval.evaluate(scores, relevance, NAMES, direction="both", ignore=MASK, **options),
    )


def test_the_state_grows_with_the_queries_and_not_the_cells():
    metric, sizes = ScoreMetrics(["mAP", "nDCG@10"]), []
    for items in (10, 2000):
        metric.reset()
        metric.update(torch.rand(256, items), torch.ones(256, items, dtype=torch.bool))
        sizes.append(sum(part.untyped_storage().nbytes() for part in metric.batches))

    assert max(sizes) < 256 * 32


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_state_is_a_detached_copy(dtype):
    metric, buffer = EmbeddingMetrics("mAP"), POINTS.to(dtype).requires_grad_()
    wanted = retreval.evaluate(
        Embeddings(buffer), Relevance.from_labels(LABELS), "mAP", exclude_self=True
    )

    metric(buffer, labels=LABELS)
    buffer.data.fill_(1)

    assert not any(part.requires_grad for part in metric.batches)
    assert figures(pickle.loads(pickle.dumps(metric.half()))) == dict(wanted)


def test_set_dtype_leaves_the_batches_whole():
    metric = EmbeddingMetrics("P@1")
    metric.update(torch.eye(2).repeat(2, 1), labels=[0, 1, 0, 1])

    assert metric.set_dtype(torch.float16).compute()["P@1"] == 1


def test_no_check_of_the_scores_stops_training():
    points = torch.randn(250, 8, generator=torch.Generator().manual_seed(0))
    same_side = (points[:, :1] > 0) == (points[:, 0] > 0)
    metric = ScoreMetrics("hit@250")

    metric.update(torch.cdist(points[:, :1], points[:, :1]), same_side)
    metric.update(points @ points.T, same_side)

    assert metric.compute()["hit@250"] == 1


def test_a_collapsed_model_gets_the_value_of_chance():
    metric = EmbeddingMetrics("hit@1")
    metric.update(torch.ones(20, 4), torch.ones(20, 4))

    assert metric.compute()["hit@1"] == pytest.approx(1 / 20)


def test_calling_it_gives_the_batchs_figure_and_keeps_the_batch():
    metric = ScoreMetrics("MRR")

    assert [float(metric([[2, 1]], grades)["MRR"]) for grades in ([[1, 0]], [[0, 1]])] == [1, 0.5]
    assert figures(metric) == figures(copy.deepcopy(metric)) == {"MRR": 0.75}


@pytest.mark.parametrize("first", [1, 0])
def test_a_collection_does_not_confuse_metrics_that_agree_on_the_first_batch(first):
    both = MetricCollection(
        {"one": ScoreMetrics("hit@1"), "two": ScoreMetrics("hit@2")}, prefix="val/"
    )

    both.update(torch.tensor([[2, 1]])[:first], torch.tensor([[1, 0]])[:first])
    both.update([[2, 1]], [[0, 1]])

    assert figures(both) == {"val/hit@1": first / 2, "val/hit@2": 1}


def test_a_collection_of_embedding_metrics_keeps_each_ones_options():
    both = MetricCollection({"a": EmbeddingMetrics("MRR"), "b": EmbeddingMetrics("P@1", "dot")})

    both.update(torch.tensor([[1.0, 0]]), torch.tensor([[1.0, 0]]))
    both.update(torch.tensor([[0.0, 1]]), torch.tensor([[5.0, 5]]))

    assert figures(both) == {"MRR": 1, "P@1": 0.5}


@pytest.mark.parametrize("options", [{}, {"empty": "error"}, {"empty": "zero", "curves": True}])
@pytest.mark.parametrize(
    ("kind", "batch"),
    [
        (ScoreMetrics, (SCORES, 0 * GRADES)),
        (ScoreMetrics, ([0.5, 0.1], [0, 0], [7, 7])),
        (ScoreMetrics, (SCORES[:0], GRADES[:0])),
        (EmbeddingMetrics, (POINTS[:3], None, [1, 2, 3])),
        (EmbeddingMetrics, (POINTS[:1], None, [1])),
    ],
)
def test_nothing_to_find_gives_nan_and_one_warning(kind, batch, options):
    metric = kind(["mAP", "median_rank"], **options)
    metric.update(*batch)

    with pytest.warns(InputWarning, match="NaN") as caught:
        found = figures(metric)

    assert len(caught) == 1
    assert list(found) == ["mAP", "median_rank"]
    assert np.isnan(list(found.values())).all()


def test_a_metric_with_nothing_to_find_leaves_the_others_their_figures(tmp_path):
    metric = ScoreMetrics(["MRR", "MRR(rel=2)"])
    metric.update([[2, 1]], [[0, 1]])

    with pytest.warns(InputWarning, match=r"NaN for MRR\(rel=2\)"):
        result = metric.result()

    assert dict(result) == pytest.approx({"MRR": 0.5, "MRR(rel=2)": np.nan}, nan_ok=True)
    assert "0.5" in result.render()
    with pytest.raises(InputError, match="NaN"):
        retreval.save(result, tmp_path / "result.json")


def test_a_partial_pass_with_self_matches_is_scored_as_far_as_it_came():
    metric = ScoreMetrics("MRR", exclude_self=True)

    metric.update([[1, 9, 2]], [[1, 1, 0]], positions=[1])

    assert figures(metric) == {"MRR": 0.5}


def after(metric, *batches):
    for batch in batches:
        metric.update(*batch)
    return metric.compute()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ScoreMetrics("mAPP"), "unknown"),
        (lambda: ScoreMetrics("mAP", ties="random"), "must be one of"),
        (lambda: EmbeddingMetrics("mAP", "l1"), "must be one of"),
        (lambda: ScoreMetrics("mAP").result(), "No batch"),
        (lambda: after(ScoreMetrics("mAP"), (SCORES, LABELS)), "must be equal"),
        (lambda: after(ScoreMetrics("mAP"), (SCORES[0], GRADES[0])), "indexes="),
        (lambda: after(ScoreMetrics("mAP"), (SCORES, GRADES, LABELS)), "as positions="),
        (lambda: after(ScoreMetrics("mAP"), (pd.DataFrame(SCORES), GRADES)), "to_numpy"),
        (lambda: after(ScoreMetrics("mAP"), (SCORES / 0 * 0, GRADES)), "holds NaN"),
        (lambda: after(ScoreMetrics("mAP"), (SCORES, GRADES), ([1], [1], [1])), "same arguments"),
        (lambda: after(ScoreMetrics("mAP", exclude_self=True), (SCORES, GRADES)), "positions="),
        (lambda: after(ScoreMetrics("mAP", ignore=MASK), (SCORES, GRADES)), "positions="),
        (lambda: after(ScoreMetrics(protocol="metric-learning"), (SCORES, GRADES)), "cannot tell"),
        (lambda: after(EmbeddingMetrics("mAP"), (POINTS,)), "Nothing says"),
        (lambda: after(EmbeddingMetrics("mAP"), (POINTS, LABELS)), "as labels="),
        (lambda: after(EmbeddingMetrics("mAP"), (POINTS, None, LABELS[1:])), "has 24 rows"),
        (lambda: after(EmbeddingMetrics("mAP"), (POINTS, POINTS, None, [0])), "24 integers"),
        (lambda: after(EmbeddingMetrics("mAP"), (POINTS, POINTS), (SCORES, SCORES)), "5 columns"),
    ],
)
def test_what_cannot_be_scored_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
