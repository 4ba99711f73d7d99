import gzip
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import retreval
from retreval import InputError
from retreval.io import text as splitting

RUN = "007 Q0 NA 1 0.30000000000000004 run\n7 Q0 d#1 1 -inf run\n007 Q0 007 2 0.3 run more words\n"
RUN_AS_DICT = {"007": {"NA": 0.1 + 0.2, "007": 0.3}, "7": {"d#1": float("-inf")}}
QRELS = '007 0 007 2\n007 0 "x -1\n7 0 nan 0.5\n'
QRELS_AS_DICT = {"007": {"007": 2, '"x': -1}, "7": {"nan": 0.5}}


def read_run(path, encoding="utf-8"):
    return retreval.load(path, "run", encoding=encoding).to_dict()


def read_qrels(path):
    """The grades that are not 0. A negative one is only known to be so, and is given as -1."""
    qrels = retreval.load(path, "qrels")
    documents = qrels.column_ids.tolist()
    run = dict.fromkeys(qrels.row_ids, documents)
    grades = {}
    for query in run:
        ranking = retreval.explain(run, qrels, query, k=len(documents))
        grades[query] = dict(ranking.loc[ranking["grade"] > 0, ["item", "grade"]].to_numpy())
    for cell in qrels.source.negative_cells:
        grades[qrels.row_ids[cell // len(documents)]][documents[cell % len(documents)]] = -1
    return grades


@pytest.fixture(autouse=True, params=[10, 2**18], ids=["line by line", "at once"])
def piece_length(request, monkeypatch):
    monkeypatch.setattr(splitting, "_PIECE_LENGTH", request.param)


@pytest.mark.parametrize(
    "habit",
    [
        lambda text: text,
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace(" ", " \t "),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "# a comment\n" + text.replace("\n", "\n\n \t\n  # 1 Q0 d 1 1 run\n"),
        str.rstrip,
    ],
)
def test_ids_stay_text_and_values_exact(write, habit):
    assert read_run(write(habit(RUN))) == RUN_AS_DICT
    assert read_qrels(write(habit(QRELS))) == QRELS_AS_DICT


def scores_in(write, cells):
    text = "".join(f"{query} Q0 d 1 {cell} run\n" for query, cell in enumerate(cells))
    return [scores["d"] for scores in read_run(write(text)).values()]


@given(st.lists(st.text("0123456789.-+e", min_size=1, max_size=18), min_size=1, max_size=2))
def test_any_field_is_the_number_that_python_reads(write, cells):
    try:
        expected = [1, 2, 3, *map(float, cells)]
    except ValueError:
        with pytest.raises(InputError, match=r"line [45], column 'score'"):
            scores_in(write, [1, 2, 3, *cells])
    else:
        assert scores_in(write, [1, 2, 3, *cells]) == expected


def test_decimals_of_every_length_are_rounded_as_python_rounds_them(write):
    random = np.random.default_rng(0)
    values = random.standard_normal(30) * 10.0 ** random.integers(-3, 16, 30)
    cells = [f"{value:.{places}f}" for value in values for places in range(18)]

    assert scores_in(write, cells) == list(map(float, cells))


def test_neighbouring_queries_that_differ_only_at_their_end_stay_apart(write):
    stems = ["q" * length for length in (0, 1, 62, 63, 64, 200)]
    queries = [stem + end for stem in stems for end in ("1", "2", "21", "é", "è")]
    text = "".join(f"{query} 0 a 1\n{query} 0 b 2\n" for query in queries)

    assert read_qrels(write(text)) == {query: {"a": 1, "b": 2} for query in queries}


def test_only_ascii_spaces_end_an_id(write):
    assert read_run(write("é Q0 a\u00a01 - 0.5 run\n")) == {"é": {"a\u00a01": 0.5}}


def test_a_document_listed_twice_is_refused_with_both_lines(write):
    with pytest.raises(InputError, match=r"line 6 .*'NA' for query '007' twice.* line 2"):
        read_run(write("# run\n" + RUN + "\n007 Q0 NA 9 0.1 run\n"))
    with pytest.raises(InputError, match=r"line 4 .* twice.* line 3"):
        read_qrels(write(QRELS + "7 0 nan 1\n"))


def test_a_judgment_that_is_repeated_counts_once(write):
    assert read_qrels(write(QRELS + QRELS)) == QRELS_AS_DICT


def test_shards_that_cat_joined_lose_no_line(write):
    first, second = "1 Q0 a 1 0.5 run\n1 Q0 b 2 0.4 run", "2 Q0 a 1 0.5 run\n"

    with pytest.raises(InputError, match=r"line 2 .* two lines"):
        read_run(write(first + second))
    with pytest.raises(InputError, match="line 2 "):
        read_qrels(write("1 0 a 1\n1 0 b 12 0 a 1\n"))
    assert list(read_run(write(f"\ufeff{first}\n\ufeff{second}"))) == ["1", "2"]


@pytest.mark.parametrize(
    ("read", "line", "cause"),
    [
        (read_run, "1 Q0 d 1 0.1", "5 field"),
        (read_run, "1,Q0,d,1,0.1,run", "1 field"),
        (read_run, "1 Q0 d 1 nan run", "'score' holds 'nan'"),
        (read_run, "1 Q0 d 1 0,5 run", "'score' holds '0,5'"),
        (read_run, "1 Q0 d 1 1_0 run", "'score' holds '1_0'"),
        (read_run, "1 Q0 New York 1 0.5 run", "'York' is not a valid rank"),
        (read_run, "1 0 d 1", "4 field"),
        (read_qrels, "1 Q0 d 1 0.5 run", "6 field"),
        (read_qrels, "1 0 d high", "'grade' holds 'high'"),
        (read_qrels, "1 0 d inf", "'grade' is infinite"),
    ],
)
def test_a_faulty_line_is_named(write, read, line, cause):
    good = RUN if read is read_run else QRELS

    with pytest.raises(InputError, match=f"line 5\\b.*{cause}"):
        read(write(f"{good}\n{line}\n"))


def test_unreadable_files_give_one_message(tmp_path, write):
    for content, cause in [
        ("", "empty"),
        ("# only this\n", "empty"),
        (gzip.compress(RUN.encode())[:-9], "truncated"),
        (RUN.encode("utf-16"), "encoding="),
    ]:
        with pytest.raises(InputError, match=cause):
            read_run(write(content))
    with pytest.raises(InputError, match="no such file"):
        read_run(tmp_path / "absent")
    assert read_run(write(RUN.encode("utf-16")), "utf-16") == RUN_AS_DICT


def test_too_many_lines_are_refused(write, monkeypatch):
    monkeypatch.setattr(splitting, "MAX_LINES", 2)

    with pytest.raises(InputError, match="limit"):
        read_run(write(RUN))


SHARED_MEASURES = {
    "map": "mAP{rel}",
    "map_cut_": "mAP{rel}@",
    "Rprec": "P{rel}@R",
    "P_": "P{rel}@",
    "recall_": "recall{rel}@",
    "relative_P_": "recall(norm=min{more})@",
    "success_": "hit{rel}@",
    "recip_rank": "MRR{rel}",
    "bpref": "bpref{rel}",
    "infAP": "infAP{rel}",
    "ndcg": "nDCG",
    "ndcg_cut_": "nDCG@",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "qrels", "run", "level"),
    [
        ("out.test.aq", "qrels.test", "results.test", 1),
        ("out.test.aq", "qrels.test.with-comments", "results.test", 1),
        ("out.test.aqc", "qrels.test", "results.trunc", 1),
        ("out.test.aql", "qrels.rel_level", "results.test", 2),
    ],
)
def test_figures_equal_trec_evals_to_four_decimals(shared_data, output, qrels, run, level):
    folder, expected = shared_data / "trec", {}
    for line in (folder / output).read_text().splitlines():
        measure, query, value = line.split()
        family, cutoff = re.fullmatch(r"(.*?)(\d*)", measure).groups()
        if family in SHARED_MEASURES:
            name = SHARED_MEASURES[family].format(rel=f"(rel={level})", more=f",rel={level}")
            expected.setdefault(name + cutoff, {})[query] = value

    result = retreval.evaluate(
        retreval.load(folder / run), retreval.load(folder / qrels), list(expected), protocol="trec"
    )

    assert len(expected) == 54
    for name, values in expected.items():
        found = dict(zip(result.row_ids, result.per_query(name), strict=True), all=result[name])
        assert {query: f"{value:.4f}" for query, value in found.items()} == values, name


@pytest.mark.slow
def test_rbp_and_the_judged_share_equal_trec_evals(shared_data):
    folder = shared_data / "trec"
    run, qrels = (retreval.load(folder / name) for name in ("results.test", "qrels.test"))
    lines = [line.split() for line in (folder / "out.test.aq").read_text().splitlines()]

    result = retreval.evaluate(run, qrels, ["RBP(p=0.9)", "judged@5,10,20"], protocol="trec")

    found = {"rbp": result.per_query("RBP(p=0.9)")}
    found |= {f"unj_{k}": 1 - result.per_query(f"judged@{k}") for k in (5, 10, 20)}
    for measure, values in found.items():
        expected = [value for name, query, value in lines if name == measure and query != "all"]
        assert [f"{value:.4f}" for value in values] == expected
