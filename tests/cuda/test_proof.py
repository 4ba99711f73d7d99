"""`retreval info` proves the count kernel in a process of its own, and "auto" then takes it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from retreval.cli import info
from tests.cuda.emulated_launch import TAKING_TURNS

pytestmark = pytest.mark.slow

# The real sizes would take the emulated card many minutes.
ON_EMULATED_CARD = """
import json, sys
from tests.cuda import emulated_cupy, emulated_launch
emulated_cupy.install(card := emulated_launch.Card(**json.loads({card!r})))
from retreval.ranking import cuda_self_check as check
check._large_trials = lambda: [check.Trial((70, 500), "float32", 0.11, levels=10**7)]
"""
EVALUATE = """
import cupy, retreval
result = retreval.evaluate(cupy.asarray([[0.1, 0.9, 0.5]]), [[1, 0, 1]], "mAP")
assert abs(result["mAP"] - (1 / 2 + 2 / 3) / 2) < 1e-15
print(result.engine)
"""
NO_TRIALS = "check.prove = lambda backend: None; check._small_trials = lambda limits: []"
PROOF = info._PROOF_PROGRAM


@pytest.fixture
def card(build_folder, monkeypatch):
    class Card:
        def setup(self, **fields):
            fields = {"build_folder": build_folder, "flags": TAKING_TURNS, **fields}
            return ON_EMULATED_CARD.format(card=json.dumps(fields))

        def prove(self, before="", **fields):
            program = f"exec({self.setup(**fields) + before!r}); {PROOF}"
            monkeypatch.setattr(info, "_PROOF_PROGRAM", program)
            return info._prove_in_another_process("cupy", "cuda:0")

        def evaluate(self, before="", **fields):
            command = [sys.executable, "-c", self.setup(**fields) + before + EVALUATE]
            root = Path(__file__).parents[2]
            return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)

        def default_kernel(self, before="", **fields):
            return self.evaluate(before, **fields).stdout.strip().removeprefix("cupy:cuda:0:")

    return Card()


def test_a_proof_holds_for_its_own_card_driver_and_source(card):
    assert card.default_kernel() == "sort"

    assert card.prove()[3:] == ("ok", 'proven, so kernel="auto" takes it')

    assert card.default_kernel() == "count"
    assert card.default_kernel(name="Another") == "sort"
    assert card.default_kernel(driver=13010) == "sort"
    edited = "text = check.launching.source(); check.launching.source = lambda: text + ' '"
    assert card.default_kernel(edited) == "sort"


def test_a_proven_kernel_that_no_longer_starts_gives_way_to_sorting(card):
    card.prove(NO_TRIALS)

    process = card.evaluate("check.launching.Program.__init__ = lambda *_: 1 / 0")

    assert process.stdout.strip() == "cupy:cuda:0:sort"
    assert "now does not start" in process.stderr


def test_a_fault_that_shows_only_at_a_larger_size_takes_the_record_away(card):
    card.prove(NO_TRIALS)

    check = card.prove(
        edit=("better + is_first_span", "better + is_first_span + (length == 500)", 0)
    )

    assert check.status == "FAILED"
    assert "on float32 rows of 500 items, it differs" in check.detail
    assert card.default_kernel() == "sort"


def test_a_crash_is_reported_and_takes_the_record_away(card):
    card.prove(NO_TRIALS)

    check = card.prove("import os; check.prove = lambda backend: os._exit(139)")

    assert check[3:] == ("FAILED", "its check ended with status 139")
    assert card.default_kernel() == "sort"


def test_a_hang_is_a_failure(monkeypatch):
    monkeypatch.setattr(info, "_PROOF_PROGRAM", "import time; time.sleep(60)")
    monkeypatch.setattr(info, "_PROOF_SECONDS", 0.1)

    check = info._prove_in_another_process("cupy", "cuda:0")

    assert check[3:] == ("FAILED", "its check did not end within 0.1 seconds")


def test_a_pass_that_cannot_be_recorded_says_so(card, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder would be")

    check = card.prove(NO_TRIALS)

    assert check.status == "ok"
    assert check.detail.startswith('not recorded, so kernel="auto" sorts')
    assert card.default_kernel() == "sort"
