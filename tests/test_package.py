"""What importing the package costs, how its modules depend on each other, and where it can run."""

import ast
import inspect
import os
import shutil
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import numpy as np
import pytest

import retreval

PACKAGE = Path(retreval.__file__).parent
ROOT = PACKAGE.parent
# Lowest first. A module imports only from its own row and those above it here.
# A module of a package may stand in a row of its own. "io.*" stands for the rest of the package.
LAYERS = [
    "version errors choices old_pickles",
    "backends.* kernels.*",
    "ranking.*",
    "metrics.*",
    "protocols",
    "inputs.ids inputs.long_tables",
    # Bytes and text, from which a data set's annotations and an ordinal model are read too.
    "io.__init__ io.files io.text io.tables io.formats io.containers io.pickles",
    "inputs.*",
    "results.*",
    "evaluation.*",
    "io.*",
    "ordinal.* compat plots distributed rescore.*",
    "training.*",
    "__init__",
    "cli.*",
    "__main__",
]
LAYER_OF = {name: height for height, names in enumerate(LAYERS) for name in names.split()}


def printed_by(program, **arguments):
    return subprocess.check_output([sys.executable, "-c", program], text=True, **arguments).strip()


def imports():
    """For each module, the package's modules that it imports anywhere, if only for their types."""
    files = {
        ".".join(("retreval", *path.relative_to(PACKAGE).with_suffix("").parts)): path
        for path in PACKAGE.rglob("*.py")
    }
    found = {module: set() for module in files}
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.level or "retreval" in node.module):
                name = "." * node.level + (node.module or "")
                base = resolve_name(name, module.rpartition(".")[0])
                for alias in node.names:
                    named = f"{base}.{alias.name}"
                    choices = (named, f"{named}.__init__", base, f"{base}.__init__")
                    found[module].add(next(choice for choice in choices if choice in files))
    return found


def faults_of(graph):
    def layer(module):
        name = module.removeprefix("retreval.")
        return LAYER_OF.get(name, LAYER_OF.get(name.partition(".")[0] + ".*"))

    TopologicalSorter(graph).prepare()  # raises on a cycle
    if unknown := [module for module in graph if layer(module) is None]:
        return [f"{module} is in no layer" for module in unknown]
    pairs = ((module, other) for module in graph for other in graph[module])
    return [f"{low} imports {high}" for low, high in pairs if layer(high) > layer(low)]


def test_imports_point_one_way():
    graph = imports()

    assert "retreval.results.queries" in graph["retreval.cli.output"]
    assert faults_of(graph) == []


def test_the_layer_check_notices_a_stranger_an_upward_import_and_a_cycle():
    assert faults_of({"retreval.helpers": set()}) == ["retreval.helpers is in no layer"]
    assert faults_of({"retreval.ranking.sort": {"retreval.io.npy"}, "retreval.io.npy": set()})
    with pytest.raises(CycleError):
        faults_of({"retreval.io.a": {"retreval.io.b"}, "retreval.io.b": {"retreval.io.a"}})


@pytest.mark.slow
def test_help_works_and_a_missing_extra_is_an_import_error_without_torch():
    printed = printed_by(
        "import pydoc, sys\n"
        "sys.modules['torch'] = None\n"
        "import retreval\n"
        "print('evaluate(' in pydoc.render_doc(retreval, renderer=pydoc.plaintext))\n"
        "try:\n"
        "    import retreval.ordinal\n"
        "except ImportError as error:\n"
        "    print(isinstance(error, retreval.InputError), error)",
        cwd=ROOT,
    )

    assert printed.startswith("True\nTrue Ordinal regression needs torch")


def test_both_evaluates_show_every_argument():
    signature = inspect.signature(retreval.evaluate)

    assert list(signature.parameters)[:4] == ["scores", "relevance", "metrics", "protocol"]
    assert signature.parameters["ties"].kind is inspect.Parameter.KEYWORD_ONLY
    assert inspect.signature(retreval.distributed.evaluate) == signature
    with pytest.raises(TypeError, match=r"evaluate\(\) got an unexpected keyword argument 'tie'"):
        retreval.evaluate([[1]], [[1]], tie="first")


def test_a_small_call_stays_within_a_few_files_and_kinds():
    random, files, kinds = np.random.default_rng(0), set(), set()
    scores, grades = random.random((20, 30)), random.random((20, 30)) < 0.2

    def note(frame, event, _):
        code = frame.f_code
        if event != "call":
            return
        if code.co_filename.startswith(str(PACKAGE)):
            files.add(code.co_filename)
        first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        if code.co_name == "__init__":
            kinds.add(type(first))
        elif isinstance(first, type) and issubclass(first, tuple):  # a named tuple's constructor
            kinds.add(first)

    retreval.evaluate(scores, grades, "mAP")
    sys.setprofile(note)
    try:
        retreval.evaluate(scores, grades, "mAP")
    finally:
        sys.setprofile(None)

    names = {kind.__name__ for kind in kinds if kind.__module__.startswith("retreval")}
    assert {"Result", "Ranks"} <= names
    assert len(files) <= 25, sorted(files)
    assert len(names) <= 20, sorted(names)


def test_importing_and_scoring_a_small_input_load_no_heavy_library():
    loaded = printed_by(
        "import sys, retreval, retreval.compat\n"
        "retreval.evaluate([[2, 1]], [[0, 1]], 'mAP')\n"
        "print(*sys.modules)",
        cwd=PACKAGE.parent,
    ).split()

    assert "retreval.evaluation.loop" in loaded
    assert not {"torch", "cupy", "numba", "pandas", "scipy", "retreval.ordinal"} & set(loaded)


@pytest.mark.parametrize("has_user_cache", [True, False])
@pytest.mark.slow
def test_the_kernels_compile_where_the_package_is_read_only(tmp_path, has_user_cache):
    shutil.copytree(PACKAGE, tmp_path / "retreval", ignore=shutil.ignore_patterns("__pycache__"))
    # A file where a folder should be stops even root from writing.
    (tmp_path / "retreval/kernels/__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if has_user_cache else home.touch()
    kept = {name: value for name, value in os.environ.items() if "CACHE" not in name}

    figure = printed_by(
        "import retreval\n"
        "print(retreval.evaluate([[2.0, 1.0]], [[0, 1]], 'mAP', kernel='count')['mAP'])",
        cwd=tmp_path,
        env=kept | {"HOME": str(home)},
    )

    assert figure == "0.5"
    assert any(tmp_path.rglob("*.nbc")) == has_user_cache
