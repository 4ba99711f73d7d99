"""The ways to call retreval. Each function prepares, untimed, the call that is timed."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import retreval
from retreval import compat
from retreval.backends import choose_backend
from retreval.backends.devices import gpu_count


def figures_of(result):
    sides = {"rows": result.rows, "columns": result.columns}
    return {(name, side): value for side in sides for name, value in sides[side].items()}


def evaluate(data, dense=False, metrics=None, **options):
    relevance = data.grades if dense else data.relevance
    options = {"direction": data.direction, "ties": "first", **data.options, **options}
    metrics = metrics or data.metrics
    return lambda: figures_of(
        retreval.evaluate(data.source(), relevance, metrics, progress=False, **options)
    )


def other_metrics(data, metrics, **options):
    """Figures that the other contenders do not give."""
    run = evaluate(data, metrics=metrics, **options)
    return lambda: run() and None


def by_cosine(data):
    """The items have length 1 already, so the figures are those of the dot product."""
    return evaluate(replace(data, embeddings=(*data.embeddings[:2], "cosine")))


def averaging_ties(data):
    """Its figures differ by design, so it gives none."""
    run = evaluate(data, ties="average")
    return lambda: run() and None


def on_torch(data, **options):
    pytest.importorskip("torch")
    return evaluate(data, backend="torch", **options)


def need_gpu(*libraries):
    for library in libraries:
        if not find_spec(library) or not gpu_count(library):
            pytest.skip(f"no GPU for {library}")


def on_gpu(data, library, kernel):
    """Each call ends by reading its figures, so it needs no other synchronisation."""
    need_gpu(library, *["cupy"] * (kernel == "count"))
    scores = choose_backend(None, library, "cuda").asarray(data.scores)
    options = {"direction": data.direction, "ties": "first", "kernel": kernel, "progress": False}
    return lambda: figures_of(retreval.evaluate(scores, data.relevance, data.metrics, **options))


def on_gpu_work(work, kernel):
    """One of `gpu_work.WORK`. "auto" counts only once `retreval info` has proven the kernel."""
    need_gpu(*["cupy"] * (kernel == "count"))
    return lambda: dict(enumerate(work.ours(kernel=kernel)))


def through_compat(data):
    functions, grades = {"graded_mAP": compat.get_mAP, "nDCG@R": compat.get_nDCG}, data.grades
    return lambda: {
        (name, direction): value
        for name, function in functions.items()
        for direction, value in zip(
            ("rows", "columns"), function(data.scores, grades), strict=False
        )
    }


def trec_files(files):
    return lambda: figures_of(
        retreval.evaluate(retreval.load(files.run), retreval.load(files.qrels), progress=False)
    )


def saved(data, folder):
    np.save(folder / "large-scores.npy", data.scores)
    np.save(folder / "large-grades.npy", data.grades)
    np.save(folder / "small-scores.npy", data.scores[:100, :100])
    np.save(folder / "small-grades.npy", np.eye(100))
    return folder


def new_process(folder, size=None, compiles=False):
    """`retreval score` on the saved files of that size, or else `retreval --help`."""
    arguments = ["--help"]
    if size:
        files = [str(folder / f"{size}-{kind}.npy") for kind in ("scores", "grades")]
        arguments = ["score", *files, "--format", "json"]

    def run():
        cache = tempfile.mkdtemp(dir=folder) if compiles else str(folder / "cache")
        printed = subprocess.check_output(
            [sys.executable, "-m", "retreval", *arguments],
            env=os.environ | {"NUMBA_CACHE_DIR": cache},
            cwd=Path(__file__).parents[1],
        )
        if size == "large":
            return {
                (name, "mean"): of["mean"] for name, of in json.loads(printed)["metrics"].items()
            }

    return run
