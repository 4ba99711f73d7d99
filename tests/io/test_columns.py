"""A column is known by its name or its layout, or the user names it. It is never guessed."""

import numpy as np
import pandas as pd
import pytest

from retreval import InputError, Relevance, Run, evaluate, load

RUN = {"1": ["40", "41"], "2": ["42", "40"]}


def mrr(qrels, run=RUN):
    return evaluate(run, qrels, "MRR")["MRR"]


@pytest.mark.parametrize("title", ["Judgments for round 2", "2024 judgments round 2", "My qrels"])
def test_a_title_is_no_judgment(write, title):
    assert mrr(load(write(f"{title}\n1 0 40 1\n2 0 42 1\n"), "qrels")) == 1


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("query_id,reference_id\n1,40\n2,42\n", "'query_id', 'reference_id'.*columns="),
        ("source,answer\n1,40\n2,42\n", "row 1 .* unlike .*header=False"),
        ("Round number 2\n1 40 1\n2 42 1\n", "row 1 .* unlike"),
    ],
)
def test_a_first_row_that_may_be_no_pair_is_refused(write, text, mention):
    with pytest.raises(InputError, match=mention):
        load(write(text), "qrels")


@pytest.mark.parametrize("scores", [False, True])
@pytest.mark.parametrize(
    ("name", "grades"),
    [("esci_label", "IEE"), ("relevance_score", [1, 4, 3]), ("gain", [0, 0.5, 2.5])],
)
def test_grades_under_an_unusual_name_are_refused(write, name, grades, scores):
    table = pd.DataFrame({"qid": [1, 1, 2], "docno": [40, 41, 42], name: list(grades)})
    table = table.assign(score=[3, 2, 1]) if scores else table
    path = write(table.to_csv(index=False))

    for read in (lambda: load(path), lambda: load(path, "qrels"), lambda: table):
        with pytest.raises(InputError, match=f"'qid', 'docno', '{name}'"):
            mrr(read())
    assert mrr(load(path, columns={"grade": "none"})) == 1
    assert mrr(Relevance.from_table(table, grade=False)) == 1


def test_a_column_that_varies_only_late_is_not_dropped(write):
    rows = "".join(f"1,{item},{int(item < 999)}\n" for item in range(1000))

    with pytest.raises(InputError, match="'gain' may hold them"):
        load(write("qid,docno,gain\n" + rows))


def test_times_and_constants_are_no_grades(write):
    path = write(",user,item,ts,split\n0,1,41,900000001,test\n1,2,42,900000002,test\n")

    assert mrr(load(path)) == mrr(pd.read_csv(path)) == 0.75


@pytest.mark.parametrize("name", ["relevant", "is_relevant"])
@pytest.mark.parametrize(("no", "yes"), [("False", "True"), ("no", "Yes"), ("0", "1")])
def test_relevant_is_a_usual_name(write, name, no, yes):
    path = write(f"qid,docno,{name}\n1,40,{no}\n1,41,{yes}\n2,42,{yes}\n")

    assert mrr(load(path)) == mrr(pd.read_csv(path)) == 0.75


def test_one_score_column_is_never_both():
    table = pd.DataFrame({"qid": [1, 1], "docno": [40, 41], "score": [2, 1]})

    with pytest.raises(InputError, match="no column of grades"):
        mrr(table, table)


@pytest.mark.parametrize("separator", [" ", "\t", ",", "::"])
def test_ratings_are_no_trec_qrels(write, separator):
    path = write("1 41 5 900000001\n2 42 4 900000002\n".replace(" ", separator))

    with pytest.raises(InputError, match=r"4 columns.*'41'.*columns="):
        load(path, "qrels")
    assert mrr(load(path, columns={"query": 1, "item": 2, "grade": 3})) == 0.75


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("user_id,movie_id,rating\n1,41,5\n2,42,4\n", {"item": "Movie_ID"}),
        ("u:token\ti:token\tr:float\n1\t41\t5\n2\t42\t4\n", {"query": 1, "item": 2, "grade": 3}),
        (
            "user_id:token\titem_id:token\n1\t41\n2\t42\n",
            {"query": "user_id:token", "item": "item_id:token"},
        ),
        ("1 41 web 5 x\n2 42 app 4 y\n", {"query": 1, "item": 2, "grade": 4}),
        ("1 41 0 0\n2 42 0 0\n", {"query": 1, "item": 2, "grade": "none"}),
        ("41,1,5,en\n42,2,4,en\n", {"query": 2, "item": 1, "grade": 3}),
    ],
)
def test_a_table_that_is_not_understood_is_read_with_its_columns_named(write, text, columns):
    with pytest.raises(InputError, match=r"which column.*41|which column.*user|u:token") as refusal:
        load(write(text), "qrels")

    assert "columns={" in str(refusal.value) and "--columns" in refusal.value.for_shell()
    assert mrr(load(write(text), columns=columns)) == 0.75
    assert mrr(load(write(text), "qrels", columns=columns)) == 0.75


@pytest.mark.parametrize("kind", [None, "run"])
def test_predictions_are_named_as_scores(write, kind):
    path = write("user_id,movie_id,prediction\n1,40,3\n1,41,4\n")

    with pytest.raises(InputError, match=r"'movie_id', 'prediction'.*\"item\": COLUMN"):
        load(path, kind)
    run = load(path, kind, columns={"item": "movie_id", "score": "prediction"})
    assert run.to_dict() == {"1": {"41": 4, "40": 3}}


@pytest.mark.parametrize(
    ("columns", "mention"),
    [
        ({"item": "film"}, "no column 'film'.*'movie'"),
        ({"item": 9}, "no column '9'"),
        ({"movie": "item"}, "the roles are"),
        ({"query": 1, "item": 1}, "two roles"),
        ({"grade": "stars"}, '"item": COLUMN'),
        ("item:movie", "must be a dict"),
    ],
)
def test_wrong_columns_are_refused(write, columns, mention):
    with pytest.raises(InputError, match=mention):
        load(write("user,movie,stars\n1,40,3\n"), columns=columns)


@pytest.mark.parametrize(
    "line",
    ["1 0 {} 1 {} tag", "1 AF {} 1 {} tag", "1,Q0,{},1,{},tag", '"1" "Q0" "{}" 1 {} "my tag"'],
)
def test_trec_runs_of_other_dialects(write, line):
    text = f"{line.format(40, 0.5)}\n{line.format(41, 0.25)}\n"

    assert load(write(text)).to_dict() == {"1": {"40": 0.5, "41": 0.25}}


@pytest.mark.parametrize("comment", ["# second query", "#next", "# 1,41,1"])
def test_a_comment_inside_a_long_table(write, comment):
    assert mrr(load(write(f"qid,docno,rel\n1,40,1\n{comment}\n2,42,1\n"))) == 1


def test_numbered_qrels_and_lists_serve_as_qrels(write):
    marco = load(write("1185869 0 0 1\n1185868 0 16 1\n"))

    assert mrr(marco, {1185869: [0], 1185868: [3, 16]}) == 0.75
    assert evaluate({5: [12, 11]}, load(write('{"5": [11, 12]}', "a.json")), "nDCG")["nDCG"] == 1


@pytest.mark.parametrize(
    "text", ["qid,docno\n1,40\n2,\n", "1\t40\n2\t\n", "qid,docno,rel\n1,40,1\n2,,\n"]
)
def test_an_empty_item_is_a_query_with_nothing_to_find(write, text):
    qrels = load(write(text), "qrels")

    assert evaluate(RUN, qrels, "MRR", empty="zero").per_query("MRR").tolist() == [1, 0]
    assert evaluate(RUN, qrels, "MRR", empty="skip")["MRR"] == 1


def test_an_empty_item_beside_others_is_refused(write):
    path = write("qid,docno\n1,40\n1,\n2,\n")

    with pytest.raises(InputError, match="row 3, column 'docno' is empty"):
        load(path)
    with pytest.raises(InputError, match="no id in row 1"):
        Relevance.from_table(pd.read_csv(path))
    with pytest.raises(InputError, match="row 4, column 'docno' is empty"):
        load(write("qid,docno,rel\n1,40,1\n2,42,2\nTotal,,3\n", "total.csv"))
    assert Relevance.from_table(pd.read_csv(path).drop(1)).row_ids.tolist() == ["1", "2"]


@pytest.mark.parametrize(
    "text", ["label,id\ncat,7\ndog,3\n", "id,label,Remarks\n7,cat,\n3,dog,blurred\n"]
)
def test_labels_are_found_by_their_name(write, text):
    loaded = load(write(text))

    assert (loaded.values.tolist(), loaded.row_ids.tolist()) == (["cat", "dog"], ["7", "3"])


def test_a_table_of_scores_and_grades_is_no_qrels_given_apart(write):
    path = write("qid,docno,score,label\n1,a,0.5,1\n2,a,0.5,0\n")

    assert isinstance(load(path, "run"), Run)
    assert load(path, "qrels").with_scores
    assert Relevance.from_table(pd.read_csv(path)).with_scores
    assert not Relevance.from_table(pd.read_csv(path).drop(columns="score")).with_scores


def test_a_first_row_of_words_is_a_pair_where_its_grade_is_a_number(write):
    path = write("David,Madrid,web,5\nbob,Rome,app,4\n")

    assert load(path, columns={"query": 1, "item": 2, "grade": 4}).shape == (2, 2)


def test_two_stray_quotation_marks_swallow_no_rows(write):
    with pytest.raises(InputError, match="row 2 opens a quotation mark"):
        load(write('qid,docno,rel\n1,"a,1\n2,b,1\n3,c",1\n'))


@pytest.mark.parametrize("header", ["img1,img2", "id1,id2", "query1,doc1"])
def test_numbered_names_are_no_pair(write, header):
    with pytest.raises(InputError, match=r"row 1 .* unlike|which column"):
        load(write(f"{header}\nq1,a\nq2,d\n"), "qrels")


def test_columns_are_refused_for_a_file_of_arrays(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(2))

    with pytest.raises(InputError, match="holds arrays"):
        load(tmp_path / "a.npy", columns={"query": 1})


def test_a_margin_does_not_hide_an_empty_item(write):
    with pytest.raises(InputError, match="is empty"):
        load(write("\tq0\t\t2\n\tq1\t\t1\n"), "qrels")


def test_an_array_of_ids_is_a_run_as_lists_of_them_are():
    assert mrr([["a"], ["d"]], np.array([["a", "b"], ["c", "d"]])) == 0.75
