"""Files of any kind beside each other. The fixture's rows have reciprocal ranks 1, 1/3 and 1/2."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

MEAN = (1 + 1 / 3 + 1 / 2) / 3
IDS = "--query-ids queries.txt --item-ids items.txt"
SCORES = pd.DataFrame([[9, 5, 1], [8, 2, 4], [7, 3, 6]], ["q1", "q2", "q3"], ["a", "b", "c"])


@pytest.fixture(autouse=True)
def files(shell):
    shell.save(unit=np.eye(3), vectors=SCORES.to_numpy().T)
    shell.write("queries.txt", *SCORES.index)
    shell.write("items.txt", *SCORES.columns)
    shell.write("qrels.txt", "q3 0 c 1", "q1 0 a 1", "q2 0 b 1")
    shell.write("run.txt", *(f"{q} Q0 {d} 0 {s} x" for (q, d), s in SCORES.stack().items()))
    shell.write("query_labels.csv", "id,label", "q2,dog", "q1,cat", "q3,eel")
    shell.write("item_labels.csv", "id,label", "c,eel", "a,cat", "b,dog")
    SCORES.to_csv("scores.csv")
    pd.DataFrame(np.eye(3), SCORES.index, SCORES.columns)[::-1].to_csv("grades.csv")


@pytest.mark.parametrize("protocol", ["", "--protocol trec"])
@pytest.mark.parametrize(
    "line",
    [
        "run.txt qrels.txt",
        "scores.csv qrels.txt",
        "run.txt grades.csv",
        "run.txt --query-labels query_labels.csv --item-labels item_labels.csv",
        f"run.txt relevance.npy {IDS}",
        f"scores.npy qrels.txt {IDS}",
        f"qrels.txt --queries unit.npy --items vectors.npy --similarity dot {IDS}",
    ],
)
def test_each_file_is_known_by_its_own_content(shell, line, protocol):
    assert shell.figure(f"score {line} {protocol} -m MRR") == pytest.approx(MEAN)


def test_numbered_pairs_are_no_matrices(shell):
    shell.write("marco.tsv", "1\t70\t1", "1\t71\t2", "2\t70\t1")
    shell.write("judged.tsv", "1\t0\t71\t1", "2\t0\t70\t1")
    shell.write("run.csv", "query_id,doc_id,score", "1,70,0.9", "1,71,0.5", "2,70,0.1")
    shell.write("judged.csv", "query_id,doc_id,score", "1,70,0", "1,71,1", "2,70,1")
    shell.write("seen.txt", "1 70")

    assert shell.figure("score marco.tsv judged.tsv --protocol trec -m MRR") == 0.75
    assert shell.figure("score run.csv judged.csv -m MRR") == 0.75
    assert shell.figure("score run.csv judged.csv -m MRR --ignore seen.txt") == 1


def test_swapped_files_are_told_so(shell):
    assert "swapped" in shell.refuses("score qrels.txt run.txt")


@pytest.mark.parametrize("name", ["ranking.csv", "ranking.parquet"])
def test_a_ranking_table_by_its_columns(shell, name):
    table = pd.DataFrame(
        {"qid": [7, 3, 7, 3], "score": [0.1, 0.9, 0.5, 0.2], "label": [1, 1, 0, 0]}
    )
    table.to_csv("ranking.csv", index=False)
    table.to_parquet("ranking.parquet")

    assert shell.figure(f"score {name}:score {name}:label --indexes {name}:qid -m MRR") == 0.75
    assert "--indexes" in shell.refuses(f"score {name}:score {name}:label -m MRR")


def test_row_ids_that_a_spreadsheet_made_floats(shell):
    shell.write("numbered.csv", ",a,b,c", "0,9,5,1", "1,8,2,4", "2,7,3,6")
    shell.write("floats.csv", ",a,b,c", "2.0,0,0,1", "0.0,1,0,0", "1.0,0,1,0")

    assert "ids of relevance and scores do not match" in shell.refuses(
        "score numbered.csv floats.csv"
    )


def test_named_columns_in_another_order(shell):
    shell.write("one.csv", "id,cat,dog", "p,1,0", "q,0,1")
    shell.write("other.csv", "id,dog,cat", "a,0,1", "b,1,0")
    shell.save(two=np.eye(2))

    assert (
        shell.figure("score two.npy --query-labels one.csv --item-labels other.csv -m hit@1") == 1
    )
    assert shell.figure("score two.npy --queries one.csv --items other.csv -m hit@1") == 1


def test_a_rising_first_column_is_never_a_dimension_in_silence(shell):
    table = pd.DataFrame(np.random.default_rng(0).random((200, 3)).round(1), columns=list("xyz"))
    table.set_axis(pd.RangeIndex(1, 201, name="sample")).to_csv("sample.csv", float_format="%g")
    shell.save(labels=np.arange(200) % 2, bare=table.to_numpy())
    line = "score --query-labels labels.npy --exclude-self --ties first -m mAP --queries"

    done = shell.run(f"{line} sample.csv --format json")

    assert "--index" in done.stderr or json.loads(done.stdout) == shell.json(f"{line} bare.npy")


@pytest.mark.parametrize(
    ("lines", "classes"),
    [
        (["dog", "cat", "camera", "bus", "car"], 5),
        (["reflex camera", "dog", "cat"], 3),
        (["1.1", "1.10", "2", "2.0"], 3),
    ],
)
def test_every_line_is_a_label(shell, lines, classes):
    shell.write("labels.txt", *lines)
    shell.save(square=np.tile(np.arange(len(lines)), (len(lines), 1)))

    share = shell.figure("score square.npy --query-labels labels.txt -m P@10")

    assert share * 10 * len(lines) == pytest.approx(3 * len(lines) - 2 * classes)


def test_a_number_in_one_file_matches_its_text_in_another(shell):
    shell.write("query.txt", "1201")
    shell.write("gallery.txt", "0002", "1201")
    shell.save(pair=[[2, 1]])

    assert (
        shell.figure("score pair.npy --query-labels query.txt --item-labels gallery.txt -m MRR")
        == 0.5
    )


def test_a_saved_run_holds_the_top_without_the_ignored(shell):
    shell.write("seen.txt", "q1 a")

    shell.succeeds(
        f"score scores.npy qrels.txt {IDS} --ignore seen.txt --save-run top.txt --depth 1"
    )
    shell.succeeds("score scores.npy relevance.npy -m MRR --save-run top.json --depth 2")

    assert Path("top.txt").read_text().split("\n")[0] == "q1 Q0 b 1 5.0 retreval"
    assert json.loads(Path("top.json").read_text())["2"] == {"0": 7, "2": 6}


def test_compare_takes_embeddings_beside_a_run(shell):
    line = "compare --queries unit.npy --items vectors.npy --items unit.npy --similarity dot"

    results = shell.json(f"{line} --relevance qrels.txt {IDS} -m MRR --ties first")["results"]

    assert [of["metrics"]["MRR"]["mean"] for of in results.values()] == pytest.approx([MEAN, 1])
