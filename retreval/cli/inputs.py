"""From the paths on a command line to the arguments of `evaluate`."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import click

from ..choices import SIDES, Accept, Similarity
from ..distributed import together
from ..errors import InputError, check_choice, some
from ..inputs.datasets import CLIPS_FILE, SENTENCES_FILE, annotation_column
from ..inputs.ids import Ids, Loaded, checked_ids
from ..inputs.relevance import Relevance, as_relevance
from ..inputs.run import Run
from ..inputs.scores import Matrix, Scores
from ..io.epic import sentence_columns, sentence_vectors
from ..io.files import Wanted
from ..io.load import lists_pairs, load_as, load_labels
from ..metrics.registry import parse_call
from ..protocols import PROTOCOLS
from .flags import Readings

PLAIN = "none"  # the --rescore of a system that is left as it is

_RESCORINGS = ("dual_softmax", "csls", "k_reciprocal", PLAIN)
_FILE_FLAGS = (
    "relevance",
    "oxford",
    "ignore",
    "query_labels",
    "item_labels",
    "query_cameras",
    "item_cameras",
    "indexes",
    "query_ids",
    "item_ids",
)
# Each of these flags, and one without which it means nothing.
_NEEDED_FLAGS = (
    ("only", "epic"),
    ("setting", "oxford"),
    ("item_labels", "query_labels"),
    ("query_cameras", "query_labels"),
    ("item_cameras", "item_labels"),
    ("item_cameras", "query_cameras"),
)
_ARRAY_FILE = re.compile(r"\.(np[yz]|pth?|safetensors|mat|h5|hdf5)(:|$)", re.IGNORECASE)
# A matrix this narrow can be mistaken for a list of pairs.
_FEW_ITEMS = 4


class System(NamedTuple):
    """Where one system's scores are."""

    path: str  # of its scores, or of its queries' vectors
    is_embeddings: bool = False
    items: str | None = None
    similarity: Similarity | None = None
    rescoring: str | None = None  # as --rescore has it


class Files:
    """Reads the files that a command's flags name. The relevance is read only once."""

    def __init__(self, flags: Mapping[str, Any], paths: Iterable[str | None]) -> None:
        """`paths` are the command's other inputs: those of the scores, and of any groups."""
        self._flags = flags
        self._check_flags()
        self._readings = Readings(self._flags, [*paths, *self.paths()])
        self._judgments: dict[str, Any] = {}
        self.epic: str | None = self._flags["epic"]

    def _check_flags(self) -> None:
        flags = self._flags
        sources = {
            f"the relevance file {flags['relevance']}": flags["relevance"],
            "--epic": flags["epic"],
            "--oxford": flags["oxford"],
            "--query-labels": flags["query_labels"],
        }
        given = [name for name, path in sources.items() if path is not None]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each say what is relevant. Keep one.")
        self.has_relevance = bool(given)
        needs = list(_NEEDED_FLAGS)
        if flags["item_labels"] is not None:
            needs.append(("query_cameras", "item_cameras"))
        for flag, needed in needs:
            if flags[flag] is not None and flags[needed] is None:
                raise InputError(f"--{flag} needs --{needed} too.".replace("_", "-"))
        if flags["indexes"] is not None and (flags["relevance"] is None or self._has_id_files):
            raise InputError(
                "--indexes goes with a column of scores and a RELEVANCE column of grades, and "
                "takes no ids."
            )

    def require_relevance(self) -> None:
        if not self.has_relevance:
            raise InputError(
                "Nothing says what is relevant. Add --relevance FILE, --epic FOLDER or "
                "--query-labels FILE."
            )

    def refuse_for_saved(self, path: str) -> None:
        """Refuse the flags that a saved result would leave without effect. --epic names groups."""
        for name in (*_FILE_FLAGS, "only"):
            if self._flags[name] is not None:
                raise InputError(
                    f"{path} is a saved result, which is scored already. Leave out the "
                    f"{name.replace('_', ' ')} {self._flags[name]}, or give the scores themselves."
                )

    def paths(self) -> list[str | None]:
        """Return every file that is read, beside the scores."""
        paths = [self._flags[name] for name in _FILE_FLAGS]
        if (epic := self._flags["epic"]) is not None:
            paths += [os.path.join(epic, name) for name in (CLIPS_FILE, SENTENCES_FILE)]
        return paths

    def scores(self, system: System) -> Any:
        """Return a system's scores, re-scored if it asks for that; or the result that it saved."""
        rescored = parse_rescoring(system.rescoring, self._flags.get("accept"))
        if system.rescoring is not None and self._flags["indexes"] is not None:
            raise InputError(
                "--rescore needs a matrix or embeddings, which --indexes does not give."
            )
        return rescored(self._embeddings(system) if system.is_embeddings else self._scores(system))

    def judgments(self, scores: Any) -> dict[str, Any]:
        """Return `evaluate`'s relevance, ignore and indexes, read to suit the first scores."""
        self.require_relevance()
        if not self._judgments:
            goes_by_id = isinstance(scores, Run | Relevance)
            if isinstance(scores, Loaded | Scores) and scores.column_ids is not None:
                is_wide = len(scores.column_ids) > _FEW_ITEMS
                goes_by_id = scores.row_ids is not None and (self._is_trec_like or is_wide)
            relevance = self._relevance(goes_by_id)
            if isinstance(scores, Run) and self._has_id_files:
                relevance = self._named(relevance)
            has_ids = goes_by_id or getattr(relevance, "column_ids", None) is not None
            ignore = self._flags["ignore"]
            self._judgments = {
                "relevance": relevance,
                "ignore": None if ignore is None else self._load(ignore, Wanted("qrels", has_ids)),
                "indexes": self._labels_of("indexes"),
            }
        return dict(self._judgments)

    def groups(self, source: str) -> Any:
        """Return one label a query: from a file or, with --epic, a column of the annotations."""
        if self.epic is not None and not os.path.exists(source) and not re.search(r"[.:/]", source):
            return dict(zip(SIDES, annotation_column(self.epic, source), strict=True))
        return load_labels(source, self._readings.of(source))

    @cached_property
    def annotations(self) -> Relevance:
        """The relevance of --epic."""
        assert self.epic is not None
        return Relevance.from_epic(self.epic, only=self._flags["only"])

    @property
    def _has_id_files(self) -> bool:
        return self._flags["query_ids"] is not None or self._flags["item_ids"] is not None

    @cached_property
    def _ids(self) -> tuple[Loaded | None, Loaded | None]:
        return self._labels_of("query_ids"), self._labels_of("item_ids")

    @property
    def _is_trec_like(self) -> bool:
        protocol = self._flags["protocol"]
        return protocol is not None and PROTOCOLS[protocol].orders_by_id

    def _takes_best(self, path: str | None) -> bool:
        """Return whether --repeats best is for these items. "keep" can only be for a run."""
        paths = filter(None, (path, self._flags["item_ids"]))
        return any(self._readings.of(items).repeats == "best" for items in paths)

    def _load(self, path: str, wanted: Wanted) -> Any:
        return load_as(path, wanted, self._readings.of(path))

    def _labels_of(self, flag: str) -> Loaded | None:
        path = self._flags[flag]
        return None if path is None else load_labels(path, self._readings.of(path))

    def _scores(self, system: System) -> Any:
        flags, relevance = self._flags, self._flags["relevance"]
        is_positional = self.epic or flags["oxford"] or flags["indexes"] or self._has_id_files
        is_positional = is_positional or (relevance is not None and _ARRAY_FILE.search(relevance))
        has_ids = not is_positional and (
            self._is_trec_like
            or (relevance is not None and lists_pairs(relevance, self._readings.of(relevance)))
        )
        if flags.get("packed"):
            raise InputError("--packed is for binary codes, so it needs --queries.")
        loaded = self._load(system.path, Wanted("run", has_ids))
        is_either = getattr(loaded, "may_be_grades", False) or getattr(loaded, "as_run", None)
        if is_either and relevance and os.path.realpath(system.path) == os.path.realpath(relevance):
            self._relevance(
                goes_by_id=True
            )  # which lists the columns, if another may be the grades
            raise InputError(
                f"{relevance} has one number for each pair, which cannot be both its score and its "
                "grade. Give the grades in another file, or in a column named grade."
            )
        if not isinstance(loaded, Loaded) or flags["indexes"] is not None:
            return loaded
        query_ids, item_ids = self._ids
        if self._takes_best(system.path) and (item_ids or loaded.column_ids is not None):
            from ..inputs.repeats import BestOfRepeats

            return BestOfRepeats(Matrix(loaded), item_ids).with_ids(query_ids, None)
        if self._has_id_files:
            named = Matrix(loaded).with_ids(*self._ids)
            loaded = Loaded(loaded.values, named.row_ids, named.column_ids)
        if self.epic is not None:
            return sentence_columns(system.path, loaded, self.annotations)
        return loaded

    def _embeddings(self, system: System) -> Scores:
        from ..inputs.embeddings import Embeddings  # on use, so that a small score starts fast

        flags, (query_ids, item_ids) = self._flags, self._ids
        if system.items is not None and flags["query_labels"] and flags["item_labels"] is None:
            raise InputError(
                "--items needs --item-labels too. If item i has the label of query i, name the "
                "same file twice."
            )
        queries, items = self._vectors(system.path), None
        if system.items is not None:
            items = self._vectors(system.items)
            if self.epic is not None and item_ids is not None:
                items = Loaded(items.values, checked_ids("item_ids", item_ids, len(items.values)))
                item_ids = None
            if self.epic is not None:
                items = sentence_vectors(system.items, items, self.annotations)
        similarity, packed = system.similarity or "cosine", flags.get("packed", False)
        repeats: Literal["best"] | None
        repeats = "best" if self._takes_best(system.items or system.path) else None
        return Embeddings(
            queries, items, similarity, query_ids, item_ids, packed=packed, repeats=repeats
        )

    def _vectors(self, path: str) -> Loaded:
        if not isinstance(vectors := self._load(path, Wanted("array")), Loaded):
            raise InputError(
                f"{path} must hold one vector a row, but holds a {type(vectors).__name__}."
            )
        return vectors

    def _named(self, relevance: Any) -> Relevance:
        """Return the relevance with the flags' ids, which cannot be a run's: it has its own."""
        judged = as_relevance(relevance)
        if judged.is_qrels:
            raise InputError(
                "--query-ids and --item-ids name a matrix's rows and columns, but a run and qrels "
                "have their own ids."
            )
        ids = list(judged.ids)
        for axis, name in enumerate(("query_ids", "item_ids")):
            lists_chunks = axis == 1 and self._takes_best(self._flags[name])
            if self._ids[axis] is not None and not lists_chunks:
                ids[axis] = Ids(checked_ids(name, self._ids[axis], judged.shape[axis]))
        return replace(judged, ids=(ids[0], ids[1]))

    def _relevance(self, goes_by_id: bool) -> Any:
        flags = self._flags
        if self.epic is not None:
            return self.annotations
        if flags["oxford"] is not None:
            return Relevance.from_oxford(flags["oxford"], flags["setting"] or "medium")
        if flags["relevance"] is not None:
            return self._load(flags["relevance"], Wanted("qrels", goes_by_id))
        queries, items = self._labels_of("query_labels"), self._labels_of("item_labels")
        if (query_cameras := self._labels_of("query_cameras")) is None:
            return Relevance.from_labels(queries, items)
        cameras = (query_cameras, self._labels_of("item_cameras") or query_cameras)
        return Relevance.from_labels(queries, items, cameras=cameras)


def score_sources(
    paths: Sequence[str],
    relevance: str | None,
    queries: str | None,
    items: str | None,
    similarity: Similarity | None,
) -> tuple[System, str | None]:
    """Return the scores and the relevance among `retreval score`'s arguments."""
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
    """Return the systems of --queries and --items. A file that is named once serves all."""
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


def on_first_rank(function: Callable[[], None]) -> None:
    """Call `function` in torchrun's first process, or the only one. If it fails, all do."""
    is_first = click.get_current_context().meta["rank"] == 0
    together(function if is_first else lambda: None)


def parse_rescoring(text: str | None, accept: Accept = None) -> Callable[[Any], Any]:
    """Return the function from the scores to the re-scored ones that --rescore names."""
    call = parse_call(PLAIN if text is None else re.sub(r"^\s*(\w+)-", r"\1_", text))
    if call is None:
        raise InputError(
            f"--rescore is {text!r}, but must have the form 'NAME(option=value,…)', such as "
            "'dual_softmax(temperature=0.01)' or csls."
        )
    name, function = check_choice("rescore", call[0], _RESCORINGS), _unchanged
    if name != PLAIN:
        from .. import rescore

        function = getattr(rescore, name)
    parameters = dict(list(inspect.signature(function).parameters.items())[1:])
    options: dict[str, Any] = {"accept": accept} if parameters.pop("accept", None) else {}
    for key, value in call[1].items():
        if key not in parameters:
            takes = f"{some(parameters)}, as option=value" if parameters else "no option"
            raise InputError(f"--rescore {text!r} has {key!r}, but {name} takes {takes}.")
        try:
            options[key] = int(value) if value.isdecimal() else float(value)
        except ValueError:
            raise InputError(f"--rescore: {key} is {value!r}, but must be a number.") from None
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in options:
            raise InputError(f"--rescore {name} needs its {key}, such as '{name}({key}=0.01)'.")
    return partial(function, **options)


def _unchanged(scores: Any) -> Any:
    return scores
