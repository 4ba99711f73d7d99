import numpy as np
import pytest

from tests.rescore.test_formulas import COSINES, LABELS, POINTS

LABELLED = "--query-labels rows.npy --item-labels columns.npy -m mAP"
VECTORS = f"--queries queries.npy --items items.npy {LABELLED}"


@pytest.fixture(autouse=True)
def files(shell):
    shell.save(queries=POINTS[:60], items=POINTS[60:], rows=LABELS[:60], columns=LABELS[60:])
    shell.save(cosines=COSINES, hits=LABELS[:60, None] == LABELS[60:], flat=np.arange(3))


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        (f"{VECTORS} --similarity euclidean --rescore k_reciprocal", 0.699893),
        (f"{VECTORS} --rescore 'CSLS( k = 10 )'", 0.587376),
        ("cosines.npy hits.npy -m mAP --rescore 'dual-softmax(temperature=.1)'", 0.578621),
        ("cosines.npy hits.npy -m mAP --rescore none", 0.576817),
    ],
)
def test_score_rescores(shell, line, wanted):
    assert shell.figure(f"score {line}") == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize(
    "line",
    [
        f"{VECTORS} --rescore csls",
        f"cosines.npy cosines.npy {LABELLED} --rescore none --rescore csls",
    ],
)
def test_compare_takes_a_rescored_system_beside_the_plain_one(shell, line):
    printed = shell.succeeds(f"compare {line}").stdout

    assert all(part in printed for part in (".npy + csls", "0.5768", "0.5874"))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("softmax", "must be one of 'dual_softmax'"),
        ("dual_softmax", "needs its temperature"),
        ("csls(10)", "takes 'k', as option=value"),
        ("csls(k=1,k=2)", "twice"),
        ("csls(k=ten)", "must be a number"),
        ("csls(k=3", "must have the form"),
        ("k_reciprocal", "Pass --queries and --items"),
    ],
)
def test_a_wrong_method_is_refused(shell, method, message):
    assert message in shell.refuses(f"score cosines.npy hits.npy --rescore '{method}'")


def test_flat_scores_and_a_wrong_number_of_methods_are_refused(shell):
    flat = "score flat.npy flat.npy --indexes flat.npy --rescore csls"
    many = f"compare cosines.npy cosines.npy {LABELLED}" + " --rescore csls" * 3

    assert "--indexes does not give" in shell.refuses(flat)
    assert "2 systems and 3 --rescore" in shell.refuses(many)
