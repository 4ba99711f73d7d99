"""Opening what earlier releases pickled: results, comparisons, inputs and ordinal models.

A pickle names its classes by module, and their fields by name. The modules that have gone since
are made up here when a pickle asks for one, so no other file keeps an old name.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeAlias

State: TypeAlias = dict[str, Any]  # an object's fields, as they were pickled

_VERSION = "0.1.0"  # of every release whose pickles did not say

# For each module that has gone: where its names are now.
_MOVED: dict[str, dict[str, str]] = {
    "ids": {},
    "ids.entries": {"Entries": "old_pickles:_Entries"},
    "ids.loaded": {"Loaded": "inputs.ids:Loaded", "LoadedColumn": "inputs.ids:LoadedColumn"},
    "ids.matching": {"Ids": "inputs.ids:Ids"},
    "metrics.average_precision": dict.fromkeys(
        ["average_precision", "graded_average_precision"], "old_pickles:_Fields"
    ),
    "metrics.counts": dict.fromkeys(["precision", "recall"], "old_pickles:_Fields"),
    "metrics.curves": {"Curves": "metrics.ranks:Curves"},
    "metrics.metric": {"Definition": "old_pickles:_Fields", "Metric": "metrics.registry:Metric"},
    "comparison": {},
    "comparison.paper_table": {
        "PaperTable": "results.paper:PaperTable",
        "_Column": "results.paper:Column",
    },
    "ordinal._estimator": {"OrdinalRegressor": "ordinal.estimator:OrdinalRegressor"},
    "ordinal._features": {"Feature": "ordinal.features:Feature"},
    "ordinal._fitted": {"Fitted": "ordinal.model_file:Fitted"},
    "ordinal._heads": {
        name: f"ordinal.network:{name}" for name in ("CoralHead", "CornHead", "NiuHead")
    },
    "ordinal._network": {
        name: f"ordinal.network:{name}"
        for name in ("Architecture", "Ensemble", "StackedLinear", "_SingleBatchNorm")
    },
    "ordinal._scaler": {"Scaler": "ordinal.features:Scaler"},
    "records": {},
    "records.findings": {
        "Contest": "results.significance:MetricComparison",
        "Difference": "results.significance:Difference",
        "Method": "results.significance:Method",
    },
    "records.outcome": {"Direction": "results.result:Direction", "Queries": "inputs.ids:Queries"},
    "relevance": {},
    "relevance.label_sets": {"LabelSets": "inputs.labels:LabelSets"},
    "relevance.labels": {"EqualLabels": "inputs.labels:EqualLabels"},
    "relevance.pairs": {"Pairs": "inputs.pair_sources:Pairs"},
    "relevance.relevance": {"Relevance": "inputs.relevance:Relevance"},
    "scores": {},
    "scores.embeddings": {"Embeddings": "inputs.embeddings:Embeddings"},
    "scores.run": {"Retrieved": "old_pickles:_Fields", "Run": "inputs.run:Run"},
}
_MOVED["report"] = {**_MOVED["records.findings"], "Report": "results.report:Report"}
_MOVED["result"] = {
    **_MOVED["records.outcome"],
    "Result": "results.result:Result",
    "_Figures": "results.result:Values",
}


class StandInModules:
    """An importer of the modules that have gone."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, module = name.partition(".")
        if package != __package__ or module not in _MOVED:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, home in _MOVED[module.__name__.partition(".")[2]].items():
            current = _find(home)
            if name in _REBUILDERS:
                current = _migrating(current, _REBUILDERS[name])
            setattr(module, name, current)


def install() -> None:
    """Let `pickle` import the modules that have gone."""
    sys.meta_path.append(StandInModules())  # type: ignore[arg-type]


def _find(home: str) -> Any:
    """Return what "module:name" names. It is imported only now, so that start-up stays short."""
    module, name = home.split(":")
    return getattr(import_module(f".{module}", __package__), name)


def _migrating(current: type, rebuild: Callable[[State], object]) -> type:
    """Return a stand-in whose objects become `current`'s once their old fields have been read."""

    def set_state(self: object, state: State) -> None:
        vars(self).update(vars(rebuild(state)))
        object.__setattr__(self, "__class__", current)

    return type(current.__name__, (current,), {"__setstate__": set_state})


class _Fields:
    """Stands for a record or a function that has gone. A rebuilder reads the fields, if any."""


class _Entries:
    """The other reading of qrels that could also be a run."""

    def __new__(cls, query_ids: Any, bounds: Any, documents: Any, scores: Any) -> Any:
        return _find("inputs.run:Run")(bounds, scores, query_ids, entry_ids=documents)


def _metric(state: State) -> object:
    stored = state["definition"]  # a name, or a whole definition
    definition = _find("metrics.registry:DEFINITIONS")[getattr(stored, "name", stored)]
    chosen = {name: state[name] for name in ("options", "rel", "cutoff")}
    return _find("metrics.registry:Metric")(definition, **chosen)


def _direction(state: State) -> object:
    return _find("results.result:Direction")(values=state.pop("figures"), **state)


def _result(state: State) -> object:
    # `replace` drops the fields that Settings no longer has.
    settings = replace(state["_settings"], version=state["_settings"].version or _VERSION)
    return _find("results.result:Result")(
        settings, state["_directions"], state["_queries"], state["engine"]
    )


def _values(state: State) -> object:
    return _find("results.result:Values")(
        state["_settings"], state["_figures"], state["_direction"]
    )


def _run(state: State) -> object:
    renamed = {
        "scores": "entry_scores",
        "indices": "entry_items",
        "item_ids": "gallery_ids",
        "listed_ids": "entry_ids",
    }
    fields = vars(state["_retrieved"]).items()
    return _find("inputs.run:Run")(**{renamed.get(name, name): value for name, value in fields})


def _embeddings(state: State) -> object:
    (queries, items), (query_ids, item_ids) = state["_sides"], state["ids"]
    return _find("inputs.embeddings:Embeddings")(
        queries,
        None if state["one_set"] else items,
        state["similarity"],
        query_ids=query_ids.names,
        item_ids=item_ids.names,
    )


def _report(state: State) -> object:
    return _find("results.report:Report")(state["_results"], state["_method"], state["_contests"])


def _paper_table(state: State) -> object:
    return _find("results.paper:PaperTable")(
        state["_systems"], state["_columns"], state["_digits"], state["_notes"]
    )


def _relevance(state: State) -> object:
    names = (state["row_ids"], state["column_ids"])
    origins = state.get("_id_origins", ("given", "given"))
    return _find("inputs.relevance:Relevance")(
        state["_source"],
        ids=tuple(map(_find("inputs.ids:Ids"), names, origins)),
        ignored=state["_ignored"],
        one_set=state["_one_set"],
        is_qrels=state["_judged_only"],
        sentence_rows=state["sentence_rows"],
        as_run=state.get("_as_scores"),
        protocol="epic" if state["sentence_rows"] is not None else state.get("_protocol"),
    )


def _ordinal_regressor(state: State) -> object:
    model = _find("ordinal.estimator:OrdinalRegressor")()
    vars(model).update(state)
    return model._adopt(state["_fitted"]) if "_fitted" in state else model


# The classes whose fields have changed, and what rebuilds each from its old ones.
_REBUILDERS = {
    "Direction": _direction,
    "Embeddings": _embeddings,
    "Metric": _metric,
    "OrdinalRegressor": _ordinal_regressor,
    "PaperTable": _paper_table,
    "Relevance": _relevance,
    "Report": _report,
    "Result": _result,
    "Run": _run,
    "_Figures": _values,
}
