"""The library's ranker for GPUs, in torch's own operations on the host.

The tests of every engine take the same ways on a second device, but in the generic operations.
"""

import numpy as np
import pytest

from retreval import InputError, Relevance, top_k
from tests import reference
from tests.core.test_depth import (
    test_a_value_is_the_same_alone_as_beside_a_whole_one,  # noqa: F401
)
from tests.core.test_rankers import (  # noqa: F401
    test_a_nan_below_the_depth_is_found,
    test_bfloat16_that_requires_grad,
    test_ranks_equal_the_reference,
    test_the_first_nan_is_found_whether_or_not_it_is_a_probe,
    test_the_wanted_probes_keep_their_ranks_at_any_depth,
)
from tests.core.test_top_k import test_it_equals_a_stable_sort  # noqa: F401
from tests.engines import TORCH_AS_GPU


@pytest.fixture(scope="session")
def engine():
    return TORCH_AS_GPU


@pytest.mark.parametrize("ties", ["first", "last", "best", "worst"])
@pytest.mark.parametrize("levels", [3, 150, 10**6])
@pytest.mark.parametrize("names", [["nDCG@10", "mAP@5"], ["MRR"]])
def test_ignored_and_tied_items_among_the_best(engine, ties, levels, names):
    random = np.random.default_rng(0)
    scores = random.integers(levels, size=(30, 300)).astype("float32")
    grades = random.choice([0, 1, 2], scores.shape, p=[0.8, 0.1, 0.1])
    ignore = (scores > 0.9 * levels) & (random.random(scores.shape) < 0.2)

    result = engine.evaluate(scores, Relevance.from_dense(grades), names, ties=ties, ignore=ignore)

    for name, values in reference.per_query(names, scores, grades, ties, ignore).items():
        np.testing.assert_allclose(result.per_query(name), values, 1e-12)


@pytest.mark.parametrize("lower_is_better", [False, True])
@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_a_selection_finds_a_nan_whichever_way_it_looks(engine, lower_is_better, nan):
    scores = np.random.default_rng(0).random((5, 200))
    scores[3, 77] = nan

    with pytest.raises(InputError, match="NaN at row 3, column 77"):
        engine.evaluate(scores, np.eye(5, 200), "P@1", lower_is_better=lower_is_better)
    with pytest.raises(InputError, match="NaN at row 3, column 77"):
        engine.call(top_k, scores, 2, lower_is_better=lower_is_better)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "uint8", "bool"])
def test_dense_grades_of_any_type_give_the_values_of_the_host(engine, dtype):
    random = np.random.default_rng(0)
    scores = random.random((3, 5000))  # more in a row than float16 can count
    grades = random.choice([-1, 0, 1, 2], scores.shape, p=[0.1, 0.1, 0.7, 0.1])
    grades = (grades.clip(0) if dtype in ("uint8", "bool") else grades).astype(dtype)

    result = engine.evaluate(scores, engine.put(grades), ["mAP", "nDCG"], ties="first")

    expected = reference.per_query(["mAP", "nDCG"], scores, grades.astype(float).clip(0), "first")
    for name, values in expected.items():
        np.testing.assert_allclose(result.per_query(name), values, 1e-12)
