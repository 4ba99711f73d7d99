import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import retreval
from retreval import InputError, Relevance

SCORES = np.array([[5, 4, 3, 2, 1], [5, 4, 3, 2, 1]])


def ground_truth(**changes):
    first = {"easy": [2], "hard": np.array([4]), "junk": [np.int64(0)], "bbx": [1.5, 2, 3, 4]}
    return {
        "imlist": list("abcde"),
        "qimlist": ["q", "r"],
        "gnd": [first | changes, {"easy": [0], "hard": [], "junk": np.array([])}],
    }


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("easy", ((0 + 1 / 2) / 2 + 1) / 2),
        ("medium", (((0 + 1 / 2) / 2 + (1 / 3 + 2 / 4) / 2) / 2 + 1) / 2),
        ("hard", (0 + 1 / 3) / 2),  # the second query has nothing to find
    ],
)
def test_each_setting_ignores_the_other_listed_images(shell, setting, expected):
    shell.save(scores=SCORES)
    Path("gnd.pkl").write_bytes(pickle.dumps(ground_truth()))

    in_python = retreval.evaluate(SCORES, Relevance.from_oxford(ground_truth(), setting))

    assert dict(in_python) == pytest.approx({"mAP(rule=trapezoid)": expected})
    assert shell.figure(f"score scores.npy --oxford gnd.pkl --setting {setting}") == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ground_truth(easy=[5]), r"gnd\[0\]\['easy'\] holds 5"),
        (ground_truth(junk=["a"]), "holds a str"),
        (ground_truth(hard=None), "NoneType for 'hard'"),
        (ground_truth() | {"gnd": [{"ok": [1], "junk": []}] * 2}, "has 'ok', 'junk'"),
        (ground_truth() | {"qimlist": ["q"]}, "gnd has 2 entries"),
        ([1, 2], "is a list"),
    ],
)
def test_another_ground_truth_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        Relevance.from_oxford(content)


def test_the_pickle_runs_no_code(shell):
    class Planted:
        def __reduce__(self):
            return os.mkdir, ("planted",)

    Path("gnd.pkl").write_bytes(pickle.dumps(ground_truth(easy=Planted())))

    assert "gnd.pkl" in shell.refuses("score scores.npy --oxford gnd.pkl")
    assert not Path("planted").exists()
    assert "needs --oxford" in shell.refuses("score scores.npy relevance.npy --setting hard")
