"""From the paths on a command line to the arguments of `evaluate`."""

from __future__ import annotations

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..choices import Similarity
from ..errors import InputError
from ..ids.loaded import Loaded
from ..io import load, load_labels
from ..io.epic.sentences import sentence_columns, sentence_vectors
from ..io.runs import trec
from ..relevance import Relevance
from ..relevance.epic import CLIPS_FILE, SENTENCES_FILE
from ..scores import Embeddings

_ARRAY_FILE = re.compile(r"\.(np[yz]|pth?|safetensors|pkl|pickle|zip)(:|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Files:
    """The flags that say what is relevant and how text is read. Relevance is read only once."""

    relevance: str | None
    epic: str | None
    query_labels: str | None
    item_labels: str | None
    query_cameras: str | None
    item_cameras: str | None
    ignore: str | None
    header: bool | None
    index: bool | None
    separator: str | None
    decimal: str | None
    encoding: str
    protocol: str | None

    def __post_init__(self) -> None:
        sources = {
            f"the relevance file {self.relevance}": self.relevance,
            "--epic": self.epic,
            "--query-labels": self.query_labels,
        }
        given = [name for name, path in sources.items() if path is not None]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each say what is relevant. Keep one.")
        for flag, needed in (
            ("item_labels", "query_labels"),
            ("query_cameras", "query_labels"),
            ("item_cameras", "item_labels"),
            ("item_cameras", "query_cameras"),
            *([("query_cameras", "item_cameras")] if self.item_labels is not None else []),
        ):
            if getattr(self, flag) is not None and getattr(self, needed) is None:
                raise InputError(f"--{flag} needs --{needed} too.".replace("_", "-"))
        if not given:
            raise InputError(
                "Nothing says what is relevant. Add --relevance FILE, --epic FOLDER or "
                "--query-labels FILE."
            )

    def paths(self) -> list[str | None]:
        """Every file that is read, beside the scores."""
        paths = [self.relevance, self.ignore, self.query_labels, self.item_labels]
        paths += [self.query_cameras, self.item_cameras]
        if self.epic is not None:
            paths += [os.path.join(self.epic, name) for name in (CLIPS_FILE, SENTENCES_FILE)]
        return paths

    @cached_property
    def judgments(self) -> dict[str, Any]:
        """`evaluate`'s relevance and ignore."""
        ignore = None if self.ignore is None else self._pairs(self.ignore)
        return {"relevance": self._relevance(), "ignore": ignore}

    def scores(self, path: str) -> Any:
        if self._is_trec(path):
            return trec.read_run(path, encoding=self.encoding)
        loaded = load(path, **self._text)
        if self.epic is None:
            return loaded
        return sentence_columns(path, loaded, self.judgments["relevance"])

    def embeddings(
        self, queries: str, items: str | None, similarity: Similarity | None
    ) -> Embeddings:
        if items is not None and self.query_labels is not None and self.item_labels is None:
            raise InputError(
                "--items needs --item-labels too. If item i has the label of query i, name the "
                "same file twice."
            )
        query_vectors = load(queries, **self._text)
        item_vectors = None if items is None else load(items, **self._text)
        if items is not None and item_vectors is not None and self.epic is not None:
            item_vectors = sentence_vectors(items, item_vectors, self.judgments["relevance"])
        return Embeddings(query_vectors, item_vectors, similarity or "cosine")

    def _is_trec(self, path: str) -> bool:
        """Arrays and labels take only the protocol's defaults, and not its readers."""
        is_text = not _ARRAY_FILE.search(path)
        return self.protocol == "trec" and self.relevance is not None and is_text

    @property
    def _text(self) -> dict[str, Any]:
        names = ("header", "index", "separator", "decimal", "encoding")
        return {name: getattr(self, name) for name in names}

    def _pairs(self, path: str) -> Any:
        if self._is_trec(path):
            return trec.read_qrels(path, encoding=self.encoding)
        return load(path, **self._text)

    def _relevance(self) -> Any:
        if self.epic is not None:
            return Relevance.from_epic(self.epic)
        if self.relevance is not None:
            return self._pairs(self.relevance)
        assert self.query_labels is not None
        queries = load_labels(self.query_labels, **self._text)
        items = None if self.item_labels is None else load_labels(self.item_labels, **self._text)
        _warn_of_mixed_case([queries] if items is None else [queries, items])
        if self.query_cameras is None:
            return Relevance.from_labels(queries, items)
        query_cameras = item_cameras = load_labels(self.query_cameras, **self._text)
        if self.item_cameras is not None:
            item_cameras = load_labels(self.item_cameras, **self._text)
        return Relevance.from_labels(queries, items, cameras=(query_cameras, item_cameras))


def score_sources(
    paths: Sequence[str],
    relevance: str | None,
    queries: str | None,
    items: str | None,
    similarity: str | None,
) -> tuple[str | None, str | None]:
    """The scores and the relevance among `retreval score`'s arguments."""
    if queries is None and (items is not None or similarity is not None):
        raise InputError("--items and --similarity are for embeddings, so they need --queries.")
    if queries is None and not paths:
        raise InputError("There are no scores. Name a SCORES file, or embeddings with --queries.")
    scores, *rest = paths if queries is None else (None, *paths)
    rest += [] if relevance is None else [relevance]
    if len(rest) > 1:
        raise InputError(
            f"There are too many files: {', '.join(map(str, rest))} cannot all be the relevance. "
            "Give SCORES or --queries, then one RELEVANCE; retreval compare takes several scores."
        )
    return scores, rest[0] if rest else None


def name_systems(paths: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Each path under the name given, or under the least of it that tells it from the others."""
    if len(paths) < 2:
        raise InputError(f"A comparison needs two SCORES files or more, but got {len(paths)}.")
    if names and not len(names) == len(set(names)) == len(paths):
        raise InputError(
            f"There are {len(paths)} files and {len(set(names))} different names. Give --name "
            "once for each file, in their order."
        )
    if names:
        return dict(zip(names, paths, strict=True))
    parts = [Path(path).parts for path in paths]
    for depth in range(1, max(2, *map(len, parts)) + 1):
        ends = [str(Path(*path[-depth:])) for path in parts]
        if len(set(ends)) == len(set(parts)):
            break
    counts = Counter(ends)
    return {
        end if counts[end] == 1 else f"{end} ({at})": path
        for at, (end, path) in enumerate(zip(ends, paths, strict=True), 1)
    }


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Say which of several score files an error is about."""
    try:
        yield
    except InputError as error:
        if path in str(error):
            raise
        raise InputError(f"While scoring {path}: ", *error.parts) from error


def _warn_of_mixed_case(files: list[Loaded]) -> None:
    """Typed labels often differ by accident, but generated ones may differ in nothing else."""
    spellings: dict[str, str] = {}
    for label in (label for file in files if file.values.dtype == object for label in file.values):
        first = spellings.setdefault(label.casefold(), label)
        if first != label:
            warnings.warn(
                f"The labels {first!r} and {label!r} differ only in letter case, and count as two. "
                "If they are one, spell them alike.",
                stacklevel=2,
            )
            return
