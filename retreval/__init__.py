"""retreval: exact, fast retrieval evaluation.

Start with `evaluate`, which takes scores and their relevance, and returns a `Result`:

    >>> import retreval
    >>> retreval.evaluate([[0.9, 0.5, 0.1]], [[0, 1, 0]], "MRR")["MRR"]
    0.5

Scores may also be `Embeddings`, `BlockScores` or a `Run`, and `Relevance` builds the grades.
`evaluate_pairs` scores one threshold over all pairs. `top_k` and `explain` show rankings, `compare`
and `table` set systems side by side, and `load` and `save` read and write files.

The public modules are `compat`, `distributed`, `ordinal`, `plots`, `rescore` and `training`. The
others are internal, apart from the warning class `errors.InputWarning`.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from . import old_pickles as _old_pickles
from .errors import InputError
from .version import __version__

if TYPE_CHECKING:
    from . import compat as compat
    from . import distributed as distributed
    from . import ordinal as ordinal
    from . import plots as plots
    from . import rescore as rescore
    from . import training as training
    from .evaluation.evaluate import evaluate
    from .evaluation.explain import explain
    from .evaluation.pairs import evaluate_pairs
    from .evaluation.top_k import top_k
    from .inputs.align import ScoresLike
    from .inputs.block_scores import BlockScores
    from .inputs.embeddings import Embeddings
    from .inputs.ids import Loaded
    from .inputs.relevance import Relevance, RelevanceLike
    from .inputs.run import Run
    from .io.load import load
    from .io.save import save
    from .results.compare import compare
    from .results.pairs import PairResult
    from .results.paper import table
    from .results.report import Difference, Report
    from .results.result import Result

__all__ = [
    "BlockScores",
    "Difference",
    "Embeddings",
    "InputError",
    "Loaded",
    "PairResult",
    "Relevance",
    "RelevanceLike",
    "Report",
    "Result",
    "Run",
    "ScoresLike",
    "__version__",
    "compare",
    "evaluate",
    "evaluate_pairs",
    "explain",
    "load",
    "save",
    "table",
    "top_k",
]

_old_pickles.install()

# Each is imported on first use, so that nothing waits for libraries that it does not need.
_MODULES = ("compat", "distributed", "ordinal", "plots", "rescore", "training")
_NEEDS = {"ordinal": ["torch"], "training": ["torch", "torchmetrics"]}
_HOMES = {
    "BlockScores": "inputs.block_scores",
    "Difference": "results.significance",
    "Embeddings": "inputs.embeddings",
    "Loaded": "inputs.ids",
    "PairResult": "results.pairs",
    "Relevance": "inputs.relevance",
    "RelevanceLike": "inputs.relevance",
    "Report": "results.report",
    "Result": "results.result",
    "Run": "inputs.run",
    "ScoresLike": "inputs.align",
    "compare": "results.compare",
    "evaluate": "evaluation.evaluate",
    "evaluate_pairs": "evaluation.pairs",
    "explain": "evaluation.explain",
    "load": "io.load",
    "save": "io.save",
    "table": "results.paper",
    "top_k": "evaluation.top_k",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f".{name}", __name__)
        if name in _HOMES:
            globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
            return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    # help() fetches every name listed here.
    usable = [name for name in _MODULES if all(map(find_spec, _NEEDS.get(name, ())))]
    return sorted([*__all__, *usable])
