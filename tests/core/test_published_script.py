"""The published script's passes, on generated data, so that this runs without the real set."""

import pytest

from benchmarks import baselines, data
from retreval import compat


@pytest.fixture(scope="module")
def epic():
    return data.epic(shape=(700, 300))


@pytest.fixture(scope="module")
def published(epic):
    return baselines.published_script(epic)()


def test_evaluate_gives_its_values(epic, published, engine):
    result = engine.evaluate(epic.scores, epic.relevance, protocol="epic")

    found = {(name, side): getattr(result, side)[name] for name, side in published}
    assert found == pytest.approx(published, abs=1e-9)


@pytest.mark.parametrize(
    ("function", "name"), [(compat.get_mAP, "graded_mAP"), (compat.get_nDCG, "nDCG@R")]
)
def test_compat_gives_its_values(epic, published, function, name):
    rows, columns, _ = function(epic.scores, epic.grades)

    assert [rows, columns] == pytest.approx([published[name, "rows"], published[name, "columns"]])
