"""The compiled listing of a dense matrix finds what scipy finds, however the matrix is stored."""

import numpy as np
import pytest
import scipy.sparse

from retreval.backends.compiled_backend import COMPILED

pytestmark = pytest.mark.slow

LAYOUTS = {
    "by rows": np.ascontiguousarray,
    "by columns": np.asfortranarray,
    "part of wider rows": lambda matrix: np.hstack([matrix, matrix])[:, : matrix.shape[1]],
    "rows stored backwards": lambda matrix: matrix[::-1].copy()[::-1],
    "every other cell": lambda matrix: matrix.repeat(2, axis=1)[:, ::2],
}


@pytest.mark.parametrize("dtype", [bool, "int8", "float16", "float32", "float64"])
@pytest.mark.parametrize("width", [1, 63, 64, 65, 200])
def test_rows_that_turn_dense_late_are_listed_whole(dtype, width):
    # The sparse start misleads the guess at the room needed, so the lists must grow many times.
    random = np.random.default_rng(0)
    share = np.linspace(0, 1, 1500)[:, None] ** 3
    is_graded = random.random((1500, width)) < share
    grades = (random.integers(1, 4, is_graded.shape) * is_graded).astype(dtype)
    expected = scipy.sparse.csr_array(grades.astype(float))

    for layout, store in LAYOUTS.items():
        offsets, columns, values = COMPILED.nonzero_in_rows(store(grades))

        np.testing.assert_array_equal(offsets, expected.indptr, layout)
        np.testing.assert_array_equal(columns, expected.indices, layout)
        np.testing.assert_array_equal(values, None if dtype is bool else expected.data, layout)
