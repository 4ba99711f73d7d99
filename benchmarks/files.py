"""Work that starts from files: TREC runs, and commands in a new process."""

import ast
import csv
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

import retreval
from retreval.cli import demo_data

from . import data
from .ours import result_values
from .results import ROOT

_CLIPS = "EPIC_100_retrieval_test.csv"
_SENTENCES = "EPIC_100_retrieval_test_sentence.csv"
_LOOP = """
import sys, numpy, retreval
scores, relevance = numpy.load(sys.argv[1]), retreval.Relevance.from_epic(sys.argv[2])
for _ in range(100):
    if "count" in retreval.evaluate(scores, relevance).engine:
        sys.exit()
sys.exit("100 calls did not reach the count kernel")
"""


class TrecFiles(NamedTuple):
    run: Path
    qrels: Path


class EpicFiles(NamedTuple):
    scores: Path
    annotations: Path  # a folder


def write_trec(folder, queries, depth=1000):
    """A run, and qrels with about 12 graded documents a query."""
    random = np.random.default_rng(0)
    files = TrecFiles(run=folder / "run.txt", qrels=folder / "qrels.txt")
    with open(files.run, "w") as run, open(files.qrels, "w") as qrels:
        for query in range(queries):
            documents = random.choice(8_800_000, depth + 10, replace=False).tolist()
            # Distinct in float32 too, to which pytrec_eval narrows them.
            scores = np.sort(random.choice(300_000, depth, replace=False))[::-1] / 1e4
            run.writelines(
                f"{query} Q0 D{documents[place]} {place + 1} {score:.4f} system\n"
                for place, score in enumerate(scores.tolist())
            )
            places = np.unique(((depth + 10) * random.random(12) ** 3).astype(int))
            qrels.writelines(f"{query} 0 D{documents[at]} {1 + at % 3}\n" for at in places)
    return files


def evaluate_trec(files):
    def run():
        scores, qrels = retreval.load(files.run), retreval.load(files.qrels)
        return result_values(retreval.evaluate(scores, qrels, progress=False))

    return run


def evaluate_irregular_trec(files):
    """The same run, with tabs and repeated spaces between its columns."""
    irregular = files.run.with_name("irregular.txt")
    irregular.write_bytes(files.run.read_bytes().replace(b" Q0 ", b"\tQ0  "))
    return evaluate_trec(files._replace(run=irregular))


def write_epic(folder, shape, annotations=None):
    """A middling model's scores for these annotations, or for generated ones of this shape."""
    if annotations is None:
        annotations = folder
        _write_annotations(folder, shape)
    grades = data.mean_jaccard(_read_label_sets(annotations)).astype(np.float32)
    noise = np.random.default_rng(0).standard_normal(grades.shape, np.float32)
    np.save(folder / "scores.npy", 0.5 * grades + 0.15 * noise)
    return EpicFiles(scores=folder / "scores.npy", annotations=annotations)


def _write_annotations(folder, shape):
    _, [(clip_verbs, sentence_verbs), (clip_nouns, sentence_nouns)] = demo_data.generate(shape)
    clips_by_action = defaultdict(list)
    with open(folder / _CLIPS, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["narration_id", "narration", "verb_class", "all_noun_classes"])
        for number, (verbs, nouns) in enumerate(zip(clip_verbs, clip_nouns, strict=True)):
            names = [f"P01_{number}", f"action {number}"]
            writer.writerow([*names, min(verbs), sorted(nouns)])
            clips_by_action[verbs, nouns].append(names)
    with open(folder / _SENTENCES, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["narration_id", "narration"])
        for action in zip(sentence_verbs, sentence_nouns, strict=True):
            writer.writerow(clips_by_action[action].pop())


def _read_label_sets(folder):
    """For verbs and for nouns, the clips' sets and the sentences' sets."""
    with open(folder / _CLIPS, newline="") as file:
        clips = {row["narration_id"]: row for row in csv.DictReader(file)}
    with open(folder / _SENTENCES, newline="") as file:
        sentences = [clips[row["narration_id"]] for row in csv.DictReader(file)]
    sides = (clips.values(), sentences)
    verbs = [[{int(row["verb_class"])} for row in side] for side in sides]
    nouns = [[ast.literal_eval(row["all_noun_classes"]) for row in side] for side in sides]
    return [verbs, nouns]


def _python(*arguments, **variables):
    """Run Python on the checkout that this process uses, with the default policy for compiling."""
    environment = dict(os.environ)
    environment.pop("RETREVAL_COMPILE_AFTER", None)
    # An installed package has bytecode, so a checkout gets it too.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    environment["PYTHONPYCACHEPREFIX"] = str(ROOT / "build" / "bytecode")
    process = subprocess.run(
        [sys.executable, *arguments],
        env=environment | variables,
        cwd=Path(retreval.__file__).parents[1],
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise RuntimeError(process.stderr[-300:])
    return process.stdout


def _score(*arguments, **variables):
    printed = _python("-m", "retreval", "score", *arguments, "--format", "json", **variables)
    metrics = json.loads(printed)["metrics"]
    return {(metric, "mean"): values["mean"] for metric, values in metrics.items()}


def _empty_cache(files):
    return tempfile.mkdtemp(dir=files.scores.parent)


def score_warm(files):
    """A first command has compiled the kernels."""
    arguments = [files.scores, "--epic", files.annotations]
    _score(*arguments, RETREVAL_COMPILE_AFTER="0")
    return lambda: _score(*arguments)


def score_cold(files, kernel="auto"):
    """Only the cache of kernels is empty: a first command has written Python's bytecode."""
    arguments = [files.scores, "--epic", files.annotations, "--kernel"]
    _score(*arguments, "sort")
    return lambda: _score(*arguments, kernel, NUMBA_CACHE_DIR=_empty_cache(files))


def loop_until_compiled(files):
    """Calls of `evaluate` from an empty cache, until one has run on the count kernel."""

    def run():
        _python("-c", _LOOP, files.scores, files.annotations, NUMBA_CACHE_DIR=_empty_cache(files))

    return run


def score_small(files):
    small = data.uniform((100, 100), 5)
    paths = [files.scores.with_name(name) for name in ("small-scores.npy", "small-grades.npy")]
    np.save(paths[0], small.scores)
    np.save(paths[1], small.grades)

    def run():
        _python("-m", "retreval", "score", *paths, "-m", "mAP")

    return run


def show_help(_):
    def run():
        _python("-m", "retreval", "--help")

    return run
