"""From the paths on a command line to the arguments of `evaluate`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from ..choices import SIDES, OxfordSetting, ProtocolName, Similarity
from ..errors import InputError
from ..inputs.convert import as_relevance
from ..inputs.datasets import CLIPS_FILE, SENTENCES_FILE, annotation_column
from ..inputs.embeddings import Embeddings
from ..inputs.ids import Ids, Loaded, checked_ids
from ..inputs.relevance import Relevance
from ..inputs.run import Run
from ..inputs.scores import Matrix, Scores
from ..io.epic import sentence_columns, sentence_vectors
from ..io.layouts import Wanted
from ..io.load import lists_pairs, load_as, load_labels
from ..io.sheet import Dialect
from ..protocols import PROTOCOLS
from ..results.result import Result
from .rescoring import parse_rescoring

_ARRAY_FILE = re.compile(r"\.(np[yz]|pth?|safetensors|mat)(:|$)", re.IGNORECASE)
# A matrix this narrow can be mistaken for a list of pairs.
_FEW_ITEMS = 4


class System(NamedTuple):
    """Where one system's scores are."""

    path: str  # of its scores, or of its queries' vectors
    is_embeddings: bool = False
    items: str | None = None
    similarity: Similarity | None = None
    rescoring: str | None = None  # as --rescore has it


@dataclass(frozen=True)
class Files:
    """The flags that say what is relevant and how text is read. Relevance is read only once."""

    relevance: str | None
    epic: str | None
    only: str | None
    oxford: str | None
    setting: OxfordSetting | None
    query_labels: str | None
    item_labels: str | None
    query_cameras: str | None
    item_cameras: str | None
    ignore: str | None
    indexes: str | None
    query_ids: str | None
    item_ids: str | None
    header: bool | None
    index: bool | None
    separator: str | None
    decimal: str | None
    encoding: str
    protocol: ProtocolName | None

    def __post_init__(self) -> None:
        sources = {
            f"the relevance file {self.relevance}": self.relevance,
            "--epic": self.epic,
            "--oxford": self.oxford,
            "--query-labels": self.query_labels,
        }
        given = [name for name, path in sources.items() if path is not None]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each say what is relevant. Keep one.")
        for flag, needed in (
            ("only", "epic"),
            ("setting", "oxford"),
            ("item_labels", "query_labels"),
            ("query_cameras", "query_labels"),
            ("item_cameras", "item_labels"),
            ("item_cameras", "query_cameras"),
            *([("query_cameras", "item_cameras")] if self.item_labels is not None else []),
        ):
            if getattr(self, flag) is not None and getattr(self, needed) is None:
                raise InputError(f"--{flag} needs --{needed} too.".replace("_", "-"))
        if self.indexes is not None and (self.relevance is None or self.query_ids or self.item_ids):
            raise InputError(
                "--indexes goes with a column of scores and a RELEVANCE column of grades, and "
                "takes no ids."
            )

    @property
    def has_relevance(self) -> bool:
        return any(
            path is not None for path in (self.relevance, self.epic, self.oxford, self.query_labels)
        )

    def require_relevance(self) -> None:
        if not self.has_relevance:
            raise InputError(
                "Nothing says what is relevant. Add --relevance FILE, --epic FOLDER or "
                "--query-labels FILE."
            )

    def paths(self) -> list[str | None]:
        """Every file that is read, beside the scores."""
        paths = [self.relevance, self.oxford, self.ignore, self.query_labels, self.item_labels]
        paths += [
            self.query_cameras,
            self.item_cameras,
            self.indexes,
            self.query_ids,
            self.item_ids,
        ]
        if self.epic is not None:
            paths += [os.path.join(self.epic, name) for name in (CLIPS_FILE, SENTENCES_FILE)]
        return paths

    def scores(self, system: System) -> Any:
        rescored = parse_rescoring(system.rescoring)
        if system.rescoring is not None and self.indexes is not None:
            raise InputError(
                "--rescore needs a matrix or embeddings, which --indexes does not give."
            )
        return rescored(self._plain_scores(system))

    def _plain_scores(self, system: System) -> Any:
        if system.is_embeddings:
            return self._embeddings(system)
        has_ids = self._is_trec_like or (
            self.relevance is not None and lists_pairs(self.relevance, self.dialect)
        )
        is_positional = (
            self.epic
            or self.oxford
            or self.indexes
            or (self.relevance is not None and _ARRAY_FILE.search(self.relevance))
        )
        wanted = Wanted("run", has_ids and not (is_positional or self.query_ids or self.item_ids))
        loaded = load_as(system.path, wanted, self.dialect)
        if not isinstance(loaded, Loaded) or self.indexes is not None:
            return loaded
        if self.query_ids is not None or self.item_ids is not None:
            named = Matrix(loaded).with_ids(*self._ids)
            loaded = Loaded(loaded.values, named.row_ids, named.column_ids)
        return (
            loaded if self.epic is None else sentence_columns(system.path, loaded, self.annotations)
        )

    def judgments(self, scores: Any) -> dict[str, Any]:
        """`evaluate`'s relevance, ignore and indexes. The first scores say what kind to expect."""
        self.require_relevance()
        if not self._judgments:
            goes_by_id = isinstance(scores, Run | Relevance)
            if (
                isinstance(scores, Loaded | Scores)
                and scores.row_ids is not None
                and scores.column_ids is not None
            ):
                goes_by_id = self._is_trec_like or len(scores.column_ids) > _FEW_ITEMS
            relevance = self._relevance(goes_by_id)
            if isinstance(scores, Run) and (self.query_ids or self.item_ids):
                relevance = self._named(relevance)
            has_ids = goes_by_id or getattr(relevance, "column_ids", None) is not None
            ignore = (
                None
                if self.ignore is None
                else load_as(self.ignore, Wanted("qrels", has_ids), self.dialect)
            )
            indexes = None if self.indexes is None else self.labels(self.indexes)
            self._judgments.update(relevance=relevance, ignore=ignore, indexes=indexes)
        return dict(self._judgments)

    def groups(self, source: str) -> Any:
        """From a file or, with --epic, from a column of the annotations."""
        if self.epic is not None and not os.path.exists(source) and not re.search(r"[.:/]", source):
            return dict(zip(SIDES, annotation_column(self.epic, source), strict=True))
        return self.labels(source)

    def labels(self, path: str) -> Loaded:
        return load_labels(path, **vars(self.dialect))

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.header, self.index, self.separator, self.decimal, self.encoding)

    @cached_property
    def annotations(self) -> Relevance:
        assert self.epic is not None
        return Relevance.from_epic(self.epic)

    @cached_property
    def _judgments(self) -> dict[str, Any]:
        return {}

    @cached_property
    def _ids(self) -> list[Loaded | None]:
        return [
            None if path is None else self.labels(path) for path in (self.query_ids, self.item_ids)
        ]

    @property
    def _is_trec_like(self) -> bool:
        return self.protocol is not None and PROTOCOLS[self.protocol].orders_by_id

    def _embeddings(self, system: System) -> Embeddings:
        if system.items is not None and self.query_labels is not None and self.item_labels is None:
            raise InputError(
                "--items needs --item-labels too. If item i has the label of query i, name the "
                "same file twice."
            )
        queries, items = (
            None if path is None else self._vectors(path) for path in (system.path, system.items)
        )
        query_ids, item_ids = self._ids
        if system.items is not None and items is not None and self.epic is not None:
            if item_ids is not None:
                items, item_ids = (
                    Loaded(items.values, checked_ids("item_ids", item_ids, len(items.values))),
                    None,
                )
            items = sentence_vectors(system.items, items, self.annotations)
        return Embeddings(queries, items, system.similarity or "cosine", query_ids, item_ids)

    def _vectors(self, path: str) -> Loaded:
        if not isinstance(vectors := load_as(path, Wanted(), self.dialect), Loaded):
            raise InputError(
                f"{path} must hold one vector a row, but holds a {type(vectors).__name__}."
            )
        return vectors

    def _named(self, relevance: Any) -> Relevance:
        """A run has its own ids, so the flags can only be the relevance's."""
        judged = as_relevance(relevance)
        if judged.is_qrels:
            raise InputError(
                "--query-ids and --item-ids name a matrix's rows and columns, but a run and qrels "
                "have their own ids."
            )
        rows, columns = (
            own if given is None else Ids(checked_ids(name, given, count))
            for name, given, own, count in zip(
                ("query_ids", "item_ids"), self._ids, judged.ids, judged.shape, strict=True
            )
        )
        return replace(judged, ids=(rows, columns))

    def _relevance(self, goes_by_id: bool) -> Any:
        if self.epic is not None:
            return self.annotations
        if self.oxford is not None:
            return Relevance.from_oxford(self.oxford, self.setting or "medium")
        if self.relevance is not None:
            return load_as(self.relevance, Wanted("qrels", goes_by_id), self.dialect)
        assert self.query_labels is not None
        queries = self.labels(self.query_labels)
        items = None if self.item_labels is None else self.labels(self.item_labels)
        if self.query_cameras is None:
            return Relevance.from_labels(queries, items)
        query_cameras = self.labels(self.query_cameras)
        item_cameras = (
            query_cameras if self.item_cameras is None else self.labels(self.item_cameras)
        )
        return Relevance.from_labels(queries, items, cameras=(query_cameras, item_cameras))


def score_sources(
    paths: Sequence[str],
    relevance: str | None,
    queries: str | None,
    items: str | None,
    similarity: Similarity | None,
) -> tuple[System, str | None]:
    """The scores and the relevance among `retreval score`'s arguments."""
    systems = embedding_systems([queries] if queries else [], [items] if items else [], similarity)
    if not systems and not paths:
        raise InputError("There are no scores. Name a SCORES file, or embeddings with --queries.")
    system, rest = (systems[0], list(paths)) if systems else (System(paths[0]), list(paths[1:]))
    rest += [] if relevance is None else [relevance]
    if len(rest) > 1:
        raise InputError(
            f"There are too many files: {', '.join(rest)} cannot all be the relevance. "
            "Give SCORES or --queries, then one RELEVANCE; retreval compare takes several scores."
        )
    return system, rest[0] if rest else None


def embedding_systems(
    queries: Sequence[str], items: Sequence[str], similarity: Similarity | None
) -> list[System]:
    """A file that is named once serves all systems."""
    if not queries and (items or similarity is not None):
        raise InputError("--items and --similarity are for embeddings, so they need --queries.")
    count = max(len(queries), len(items))
    if not {len(queries), len(items)} <= {0, 1, count}:
        raise InputError(
            f"There are {len(queries)} --queries and {len(items)} --items. Give each once, or once "
            "for each system."
        )
    return [
        System(
            queries[at % len(queries)], True, items[at % len(items)] if items else None, similarity
        )
        for at in range(count)
    ]


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Say which of several score files an error is about."""
    try:
        yield
    except InputError as error:
        if path in str(error):
            raise
        raise InputError(f"While scoring {path}: ", *error.parts) from error


def note_on_epic(files: Files, result: Result) -> str | None:
    """The leaderboard's "mAP" and "nDCG" are far from the textbook's."""
    leaderboards = {"mAP": "graded_mAP", "nDCG": "nDCG@R"}
    if files.epic is None or not any(
        name in result and own not in result for name, own in leaderboards.items()
    ):
        return None
    return (
        "mAP and nDCG are the textbook figures. Those of the EPIC-KITCHENS-100 leaderboard are "
        "graded_mAP and nDCG@R, which you get without -m."
    )
