"""Input that would give a plausible wrong value gets the right one, or is refused."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist

import retreval
from retreval import BlockScores, Embeddings, InputError, Relevance, Run, evaluate, top_k
from retreval.rescore import csls, dual_softmax


def value(scores, relevance, metric, **options):
    return evaluate(scores, relevance, metric, **options)[metric]


def harmonic_mean_rank(count):
    """The mean of 1 / rank over all places of one item among `count`."""
    return sum(1 / rank for rank in range(1, count + 1)) / count


def clustered(rng, queries=60, items=300, classes=10, noise=1.0):
    centres = rng.standard_normal((classes, 16))
    labels = [rng.integers(classes, size=count) for count in (queries, items)]
    vectors = [centres[side] + noise * rng.standard_normal((len(side), 16)) for side in labels]
    return vectors, labels


def as_function(scores, asked=None, **options):
    def block(rows, columns):
        if asked is not None:
            asked.append(scores[rows, columns].size)
        return scores[rows, columns]

    return BlockScores(block, scores.shape, **options)


# The relevance picks the rules


def test_qrels_get_trecs_rules_whether_or_not_metrics_are_named():
    run, qrels = {1: {"a": 2}, 2: {"b": 2}}, {1: {"a": 1}, 2: {"b": 0}}

    assert value(run, qrels, "map") == evaluate(run, qrels)["mAP"] == 0.5
    assert value({1: {"a": 1, "b": 1}}, {1: {"a": 1}}, "MRR") == 1 / 2
    assert value({1: {"a": 1, "b": 1}}, {1: {"b": 1}}, "MRR") == 1


def test_a_named_protocol_wins_over_qrels():
    result = evaluate({1: {"a": 1, "b": 1}}, {1: {"b": 1}, 2: {"c": 0}}, "MRR", protocol="oxford")

    assert result["MRR"] == (1 + 1 / 2) / 2


def test_one_table_of_scores_and_grades_is_not_qrels():
    table = pd.DataFrame(
        {"qid": [1, 1, 2], "docno": ["a", "b", "c"], "score": [1, 1, 1], "label": [0, 1, 0]}
    )

    assert value(table, table, "MRR") == (1 + 1 / 2) / 2
    assert value(table.score, table.label, "MRR", indexes=table.qid) == (1 + 1 / 2) / 2


@pytest.mark.parametrize("protocol", [None, "trec"])
def test_a_constant_model_gets_the_value_of_chance(protocol):
    grades = np.eye(1, 100).repeat(4, axis=0)

    assert value(np.zeros((4, 100)), grades, "MRR", protocol=protocol) == pytest.approx(
        harmonic_mean_rank(100)
    )


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame,
        lambda frame: frame.to_dict("index"),
        lambda frame: Embeddings(
            np.ones((5, 2)), np.ones((10, 2)), "dot", frame.index, frame.columns
        ),
    ],
)
def test_lists_that_are_each_one_tie_are_refused_against_qrels(form):
    scores = form(pd.DataFrame(0.5, list("pqrst"), list("abcdefghiz")))
    qrels = {query: {"z": 1} for query in "pqrst"}

    with pytest.raises(InputError, match=r'same score.*ties="average"'):
        evaluate(scores, qrels, "MRR")
    assert value(scores, qrels, "MRR", protocol="trec") == 1
    assert value(scores, qrels, "MRR", ties="average") == pytest.approx(harmonic_mean_rank(10))


# Distances


@pytest.mark.parametrize("direction", ["rows", "columns"])
@pytest.mark.parametrize("form", [np.asarray, torch.tensor, as_function])
def test_a_matrix_of_distances_is_refused_until_its_order_is_stated(form, direction):
    vectors, labels = clustered(np.random.default_rng(0), queries=250)
    distances, relevance = cdist(*vectors), Relevance.from_labels(*labels)
    expected = value(-distances, relevance, "mAP", direction=direction)

    for grades in (relevance, np.equal.outer(*labels)):
        with pytest.raises(InputError, match="lower_is_better=True"):
            evaluate(form(distances), grades, "mAP", direction=direction)
    stated = value(form(distances), relevance, "mAP", direction=direction, lower_is_better=True)
    assert stated == pytest.approx(expected)
    assert value(form(distances), relevance, "mAP", lower_is_better=False) < 0.1


def test_distances_are_found_by_id_too():
    vectors, labels = clustered(np.random.default_rng(0))
    frame = pd.DataFrame(cdist(*vectors)).add_prefix("d").add_prefix("q", axis=0)
    qrels = {
        f"q{row}": {f"d{item}" for item in np.flatnonzero(labels[1] == label)}
        for row, label in enumerate(labels[0])
    }

    with pytest.raises(InputError, match="lower_is_better=True"):
        evaluate(frame.iloc[::-1, ::-1], qrels, "mAP")


def test_distances_that_round_to_just_below_zero_are_found():
    vectors, labels = clustered(np.random.default_rng(0))
    distances = cdist(*vectors, "cosine")
    distances[:, 5] = -1e-7

    with pytest.raises(InputError, match="lower_is_better=True"):
        evaluate(distances, Relevance.from_labels(*labels), "mAP")


@pytest.mark.parametrize("rescore", [csls, lambda scores: dual_softmax(scores, 1)])
def test_distances_are_found_under_a_rescoring(rescore):
    vectors, labels = clustered(np.random.default_rng(0))
    inputs = (rescore(cdist(*vectors)), Relevance.from_labels(*labels), "mAP")

    with pytest.raises(InputError, match="into similarities before re-scoring"):
        evaluate(*inputs)
    assert value(*inputs, lower_is_better=False) < 0.1


@pytest.mark.parametrize("as_table", [False, True])
def test_trials_of_distances_are_refused_until_their_order_is_stated(as_table):
    distances, labels = np.arange(60.0) % 30 + np.repeat([0, 30], 30), np.repeat([1, 0], 30)
    table = pd.DataFrame({"query": range(60), "item": "a", "score": distances, "label": labels})
    inputs = (table, table) if as_table else (distances, labels)

    with pytest.raises(InputError, match="lower_is_better=True"):
        retreval.evaluate_pairs(*inputs)
    assert retreval.evaluate_pairs(*inputs, lower_is_better=True)["EER"] == 0
    assert retreval.evaluate_pairs(*inputs, lower_is_better=False)["EER"] == 1


def test_trials_that_all_match_are_refused():
    inputs = ([0.9, 0.2, 0.4], [2, 1, 1])

    with pytest.raises(InputError, match="Every pair is relevant"):
        retreval.evaluate_pairs(*inputs)
    assert retreval.evaluate_pairs(*inputs, accept="no-non-relevant")["micro_AP"] == 1


def test_an_untrained_model_may_dislike_the_few_items_that_most_queries_want():
    scores = np.tile(np.arange(300.0), (40, 1))
    wanted = np.array([10] * 35 + [20, 100, 150, 200, 250])

    expected = np.mean(1 / (300 - wanted))
    assert value(scores, Relevance.from_lists(wanted, 300), "MRR") == pytest.approx(expected)


@pytest.mark.parametrize("form", [np.asarray, lambda scores: top_k(scores, 30)])
def test_paired_scores_that_are_all_near_one_are_not_taken_for_one_set(form):
    scores = 0.999 + 0.0005 * (np.eye(30) + np.random.default_rng(0).random((30, 30)))

    assert value(form(scores), Relevance.from_labels(np.arange(30) % 5), "P@1") == 1


@pytest.mark.parametrize("queries", [300, 100])
@pytest.mark.parametrize("max_cells", [None, 7])
def test_a_function_of_one_set_against_itself_is_refused(queries, max_cells):
    (_, points), (_, labels) = clustered(np.random.default_rng(0), noise=2)
    nearness = -cdist(points[:queries], points)
    function = as_function(nearness, max_cells=max_cells)
    relevance = Relevance.from_labels(labels[:queries], labels)

    with pytest.raises(InputError, match="exclude_self=True"):
        evaluate(function, relevance, "P@1")
    assert value(function, relevance, "P@1", exclude_self=False) == 1
    nearest_other = np.argsort(-nearness, axis=1)[:, 1]
    expected = np.mean(labels[nearest_other] == labels[:queries])
    assert value(function, relevance, "P@1", exclude_self=True) == pytest.approx(expected)


def test_the_checks_ask_a_good_models_function_for_a_corner_and_three_rows():
    vectors, labels = clustered(np.random.default_rng(0))
    asked = []
    function = as_function(np.exp(-cdist(*vectors)), asked)

    evaluate(function, Relevance.from_labels(*labels), "mAP")

    assert sum(size for size in asked if size > 1) == 16 * 16 + 3 * 300 + 60 * 300


def test_queries_that_are_columns_are_found_among_the_rows():
    points = np.array([[group * 100.0, step] for group in range(20) for step in (0, 1, 3)])
    scores = Embeddings(points, points[::3], "euclidean")
    relevance = Relevance.from_labels(np.arange(60) // 3, np.arange(20))

    with pytest.raises(InputError, match="exclude_self=True"):
        evaluate(scores, relevance, "P@3", direction="columns")
    stated = value(scores, relevance, "P@3", direction="columns", exclude_self=True)
    assert stated == pytest.approx(2 / 3)


def test_mined_negatives_that_beat_their_positive_pass():
    scores = np.random.default_rng(0).random((50, 300)) + 1
    scores[:, 0] = 0.5

    assert value(scores, np.eye(1, 300).repeat(50, axis=0), "MRR") == pytest.approx(1 / 300)


def test_dual_softmax_refuses_scores_that_are_not_positive():
    vectors, _ = clustered(np.random.default_rng(0))

    for scores in (Embeddings(*vectors, "euclidean"), -cdist(*vectors)):
        with pytest.raises(InputError, match=r'0 or less.*accept="negative-scores"'):
            dual_softmax(scores, 0.1)
        assert dual_softmax(scores, 0.1, accept="negative-scores").shape == (60, 300)
    assert dual_softmax(Embeddings(*vectors), 0.1).shape == (60, 300)


# Labels and grades


@pytest.mark.parametrize("spelling", [int, str])
def test_reid_gives_junk_no_rank(spelling):
    labels = [[spelling(7)], [spelling(label) for label in (-1, 7, 3)]]
    relevance = Relevance.from_labels(*labels, cameras=([0], [1, 1, 1]))

    result = evaluate([[3, 2, 1]], relevance, protocol="reid")

    assert result["mAP"] == 1
    assert "junk" in result.signature
    assert value([[3, 2, 1]], relevance, "mAP") == 1 / 2


@pytest.mark.parametrize("ignore", [None, [False, False, True], [[False, False, True]]])
def test_reid_needs_a_camera_rule(ignore):
    inputs = ([[3, 2, 1], [3, 2, 1]], Relevance.from_labels([7, 3], [3, 7, 5]))

    with pytest.raises(InputError, match='no cameras, pass accept="no-cameras"'):
        evaluate(*inputs, protocol="reid", ignore=ignore)
    assert evaluate(*inputs, protocol="reid", ignore=ignore, accept="no-cameras")["mAP"] == 0.75


@pytest.mark.parametrize(
    ("labels", "check"),
    [
        ([-1, -1, 0, 1], "no-label"),
        (["", "", "a", "b"], "no-label"),
        ([" ", " ", "a", "b"], "no-label"),
        (["Cat", "Cat", "cat", "dog"], "similar-labels"),
        ([b"Cat", b"Cat", b"cat", b"dog"], "similar-labels"),
        (["007", "007", "7", "8"], "similar-labels"),
        (["cat ", "cat ", "cat", "dog"], "similar-labels"),
        ([7, 7, "7", "8"], "similar-labels"),
    ],
)
@pytest.mark.parametrize(
    "build", [Relevance.from_labels, lambda *sides: Relevance.from_label_sets([sides])]
)
def test_labels_that_may_not_mean_what_they_say_are_refused(build, labels, check):
    inputs = (np.zeros((4, 4)), build(labels, labels), "P@4")

    with pytest.raises(InputError, match=f'accept="{check}"'):
        evaluate(*inputs)
    assert evaluate(*inputs, accept=[check])["P@4"] == pytest.approx((2 + 2 + 1 + 1) / 16)


def test_labels_of_plus_and_minus_one_pass():
    assert value(np.zeros((4, 4)), Relevance.from_labels([-1, -1, 1, 1]), "P@4") == 1 / 2


@pytest.mark.parametrize("form", [np.asarray, torch.tensor, Relevance.from_dense])
def test_padding_among_the_grades_is_refused_until_it_is_ignored(form):
    scores, grades = [[3, 2, 1], [3, 2, 1]], np.array([[1, 0, 0], [-100, 1, 0]])

    for ignore in (None, [False, False, True]):
        with pytest.raises(InputError, match="ignore=relevance == -100"):
            evaluate(scores, form(grades), "MRR", ignore=ignore)
    assert value(scores, form(grades), "MRR", ignore=grades == -100) == 1
    assert value(scores, form(grades), "MRR", accept="padding") == 0.75


def test_padding_among_flat_grades_is_refused():
    with pytest.raises(InputError, match="padding"):
        evaluate([3, 2], [-100, 1], "MRR", indexes=[1, 1])


@pytest.mark.parametrize("options", [{"metrics": "bpref"}, {"metrics": "MRR", "judged_only": True}])
def test_metrics_of_judged_items_need_one_that_is_not_relevant(options):
    inputs = ({"q": ["x", "a"]}, {"q": {"a": 1}})

    with pytest.raises(InputError, match="No query has a judged"):
        evaluate(*inputs, **options)
    assert list(evaluate(*inputs, **options, accept="no-non-relevant").values()) == [1]


def test_item_numbers_are_refused_but_play_counts_pass():
    rng = np.random.default_rng(0)
    found, true = (np.array([rng.permutation(9999)[:10] for _ in range(30)]) for _ in range(2))
    plays = rng.integers(50, 5000, (30, 10))

    with pytest.raises(InputError, match=r"from_topk.*from_lists"):
        evaluate(found, true, "recall@10")
    assert value(rng.random((30, 10)), plays, "recall@10") == 1
    assert value(plays, plays, "nDCG") == pytest.approx(1)
    views = rng.lognormal(8, 2, (30, 10)).round()
    assert value(2 * views, views, "nDCG") == pytest.approx(1)
    assert value([[20, 10, 30]], [[5, 4, 6]], "nDCG") == pytest.approx(1)


def test_bare_names_are_refused_on_epic(shared_data):
    relevance = Relevance.from_epic(shared_data / "epic-kitchens")
    scores = np.broadcast_to(np.arange(3842, dtype=np.float32), relevance.shape)

    for name in ("mAP", "ndcg"):
        with pytest.raises(InputError, match=r'"graded_mAP" and "nDCG@R".*"mAP\(norm=R\)"'):
            evaluate(scores, relevance, ["P@1", name])
    for name in ("mAP(norm=R)", "mAP(rel=1)", "nDCG(gain=linear)", "nDCG@10"):
        assert len(retreval.explain(scores, relevance, 0, k=1, metrics=name)) > 0


def test_epic_by_verbs_or_nouns_alone(shared_data):
    folder = shared_data / "epic-kitchens"
    whole = Relevance.from_epic(folder)
    clips = whole.annotations
    sentences = clips.loc[whole.column_ids]
    scores = np.broadcast_to(-np.arange(3842, dtype=np.float32), whole.shape)

    def grades(only):
        relevance = Relevance.from_epic(folder, only=only)
        return retreval.explain(scores, relevance, 0, k=3842)["grade"].to_numpy()

    assert (grades("verbs") == (sentences.verb_class == clips.verb_class.iloc[0])).all()
    assert grades(None) == pytest.approx((grades("verbs") + grades("nouns")) / 2)


# Ids


def test_beir_refuses_to_hide_most_of_the_relevant_documents():
    run, qrels = {1: [1, 2], 2: [2, 1]}, {1: [1], 2: [2]}

    with pytest.raises(InputError, match='accept="own-ids"'):
        evaluate(run, qrels, protocol="beir")
    assert evaluate(run, qrels, protocol="beir", accept="own-ids")["nDCG@10"] == 0
    assert evaluate(run, {1: [2], 2: [1]}, protocol="beir")["nDCG@10"] == 1


MISSPELLINGS = {
    "a prefix": "D{}".format,
    "a suffix": "{}.mp4".format,
    "zeros": "{:03}".format,
    "a space": "{} ".format,
}


@pytest.mark.parametrize("spell", MISSPELLINGS.values(), ids=MISSPELLINGS)
@pytest.mark.parametrize("as_gallery", [False, True])
def test_documents_in_another_spelling_are_refused(spell, as_gallery):
    documents = [spell(number) for number in range(1, 111)]
    scores = pd.DataFrame(np.eye(110), [f"q{number}" for number in range(1, 111)], documents)
    qrels = {f"q{number}": {number} for number in range(1, 111)}
    inputs = (scores if as_gallery else top_k(scores, 3).to_dict(), qrels, "hit@1")

    with pytest.raises(InputError, match=r'document.*accept="similar-ids"'):
        evaluate(*inputs)
    assert evaluate(*inputs, accept="similar-ids")["hit@1"] <= 0.1


def test_one_near_miss_is_refused_only_among_queries_or_in_a_whole_gallery():
    run = {"q1": {"a": 2, "B": 1}, "q2": {"a": 1, "B": 2}}

    with pytest.raises(InputError, match="query 'Q2' of the relevance is 'q2'"):
        evaluate(run, {"q1": {"a"}, "Q2": {"B"}})
    with pytest.raises(InputError, match="document 'b' of the relevance is 'B'"):
        evaluate(pd.DataFrame(run).T, {"q1": {"a"}, "q2": {"b"}})
    assert value(run, {"q1": {"a"}, "q2": {"b"}}, "MRR") == 1 / 2


def test_a_gallery_without_a_judged_document_is_refused_but_a_run_may_miss():
    run, qrels = {"q": {"d1": 2, "d2": 1}}, {"q": {"x1", "x2"}}

    for whole in (pd.DataFrame(run).T, Run.from_topk([[0]], None, ["q"], ["d1", "d2"])):
        with pytest.raises(InputError, match='accept="no-shared-items"'):
            evaluate(whole, qrels)
    assert value(run, qrels, "MRR") == 0


@pytest.mark.parametrize(
    "ignore", [{"U1": ["i7"]}, {"u1": ["I7"]}, {"u1": ["i007"]}, {"u1": [7]}, {"u1": {"i7": 0}}]
)
def test_an_ignore_that_would_remove_nothing_is_refused(ignore):
    run = {"u1": ["i7", "i8"]}

    with pytest.raises(InputError, match="ignore"):
        evaluate(run, {"u1": ["i8"]}, "MRR", ignore=ignore)
    with pytest.raises(InputError, match="ignore"):
        top_k(run, 1, ignore=ignore)


@pytest.mark.parametrize("ignore", [{"u2": ["i7"]}, {"u1": ["i9"]}])
def test_an_ignore_of_other_users_or_items_passes(ignore):
    assert value({"u1": ["i7", "i8"]}, {"u1": ["i8"]}, "MRR", ignore=ignore) == 1 / 2


# Correct input


def simulated_model(rng):
    """The scores and relevance of an untrained, weak or good model, in one of several forms."""
    queries, classes = rng.integers(20, 70), rng.choice([2, 5, 20, 200])
    noise = rng.choice([1000, 4, 0.7])
    (query_vectors, item_vectors), labels = clustered(rng, queries, 220, classes, noise)
    if rng.random() < 0.3:  # one relevant item a query
        item_vectors[:queries] += query_vectors / noise**2
        labels = [np.arange(queries), np.arange(220)]
    labels[1][0] = labels[0][0]
    cosines = 1 - cdist(query_vectors, item_vectors, "cosine")
    forms = [
        lambda: cosines,
        lambda: 1 / (1 + np.exp(-8 * cosines)).astype(np.float16),
        lambda: np.round(4 + 4 * cosines),
        lambda: 2 + cosines + rng.random(220),  # some items are popular with every query
        lambda: Embeddings(np.abs(query_vectors), np.abs(item_vectors), "dot"),
        lambda: Embeddings(query_vectors > 0, item_vectors > 0, "hamming"),
        lambda: top_k(cosines, 10, kernel="sort"),
    ]
    form = rng.integers(len(forms) + 1)
    if form < len(forms):
        return forms[form](), Relevance.from_labels(*labels)
    qrels = {row: set(np.flatnonzero(labels[1] == label)) for row, label in enumerate(labels[0])}
    return top_k(cosines.round(2), 10, kernel="sort").to_dict(), qrels


@pytest.mark.slow
def test_hardly_any_real_model_is_refused():
    rng = np.random.default_rng(0)
    refusals = []
    for _ in range(1000):
        try:
            evaluate(*simulated_model(rng), "nDCG@10", kernel="sort")
        except InputError as error:
            refusals.append(str(error)[:80])

    assert len(refusals) <= 5, refusals


# Link prediction


@pytest.mark.parametrize(
    ("counts_each", "expected"),
    [
        (True, [0.661202, 0.506051, 0.764750, 0.881997, 6.172844]),
        (False, [0.344042, 0.173979, 0.367625, 0.712557, 9.911119]),
    ],
)
def test_umls_gives_pykeens_values(shared_data, engine, counts_each, expected):
    splits = {
        name: [
            line.split() for line in (shared_data / "umls" / f"{name}.txt").read_text().splitlines()
        ]
        for name in ("train", "valid", "test")
    }
    triples = [triple for split in splits.values() for triple in split]
    entities = sorted({name for head, _, tail in triples for name in (head, tail)})
    number = {name: at for at, name in enumerate(entities)}

    def questions(split):
        """Each triple asks for its tail, and for its head."""
        for head, relation, tail in split:
            yield (relation, "tail"), head, number[tail]
            yield (relation, "head"), tail, number[head]

    frequency, answers = {}, {}
    for side, _, answer in questions(splits["train"]):
        frequency.setdefault(side, np.zeros(len(entities)))[answer] += 1
    for side, entity, answer in questions(triples):
        answers.setdefault((side, entity), []).append(answer)
    test = list(questions(splits["test"]))
    scores = np.array([frequency.get(side, np.zeros(len(entities))) for side, _, _ in test])

    result = engine.evaluate(
        scores if counts_each else np.sign(scores),
        Relevance.from_lists([answer for _, _, answer in test], len(entities)),
        protocol="link-prediction",
        ignore=Relevance.from_lists(
            [answers[side, entity] for side, entity, _ in test], len(entities)
        ),
    )

    assert list(result) == ["MRR", "hit@1", "hit@3", "hit@10", "mean_rank"]
    assert list(result.values()) == pytest.approx(expected, abs=1e-6)
