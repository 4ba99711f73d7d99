"""The manual, the docstrings and --help are complete, and their examples print what they show."""

import doctest
import inspect
import re
from operator import attrgetter
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest

import retreval
from retreval.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = ["compat", "distributed", "ordinal", "plots", "rescore", "training"]
HEAD = "loss levels probabilities_above"
METHODS = {
    "PairResult": "threshold flat render to_dict",
    "Relevance": " ".join(name for name in dir(retreval.Relevance) if name.startswith("from_")),
    "Report": "difference by changed render to_dict",
    "Result": "per_query to_frame by flat render to_dict",
    "Run": "from_dict from_table from_topk rerank to_dict",
    "ordinal.CoralHead": HEAD,
    "ordinal.CornHead": HEAD,
    "ordinal.NiuHead": HEAD,
    "ordinal.OrdinalRegressor": "fit predict predict_proba expected_level score save load",
    "training.EmbeddingMetrics": "update compute result",
    "training.ScoreMetrics": "update compute result",
}
# Users get these from a function or a from_ method, and never call the constructor.
NOT_CONSTRUCTED = ["InputError", "PairResult", "Relevance", "Report", "Result", "Run"]
LENIENT = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

# A block of text straight after a block of Python is what that prints. A block that is marked
# with what it needs, such as "python gpu", is left out.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


def examples(page):
    return EXAMPLE.findall(page.read_text("utf-8"))


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_print_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for number, (code, shown) in enumerate(examples(page), 1):
        exec(compile(code, f"{page.name}, example {number}", "exec"), names)
        printed = capsys.readouterr().out
        if shown:
            assert doctest.OutputChecker().check_output(shown, printed, LENIENT), printed


def public_names():
    names = [name for name in retreval.__all__ if not name.endswith(("Like", "__"))]
    for module in MODULES:
        names += [f"{module}.{name}" for name in getattr(retreval, module).__all__]
    return names


def public_methods():
    return [f"{owner}.{name}" for owner, names in METHODS.items() for name in names.split()]


def is_named(name, text):
    return re.search(rf"\b{name}\b", text) is not None


@pytest.mark.slow
@pytest.mark.parametrize("name", public_names())
def test_each_public_name_has_an_example_that_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = attrgetter(name)(retreval)
    names = {"retreval": retreval, "np": np, "pd": pd, **vars(inspect.getmodule(public))}
    runner = doctest.DocTestRunner(optionflags=LENIENT)

    # For a class, this runs its methods' examples too.
    for example in doctest.DocTestFinder().find(public, name, globs=names):
        runner.run(example)

    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", public_methods())
def test_each_public_method_is_called_in_an_example(name):
    owner, _, method = name.rpartition(".")
    docstrings = (inspect.getdoc(attrgetter(each)(retreval)) for each in (owner, name))

    assert re.search(rf">>> .*\.{method}\(", "\n".join(docstrings))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name in public_names() + public_methods() if name not in NOT_CONSTRUCTED]
)
def test_each_argument_is_documented(name):
    public = attrgetter(name)(retreval)
    text = inspect.getdoc(public).partition(">>>")[0]
    if shared := re.search(r"those of `retreval\.(\w+)`", text):
        text = inspect.getdoc(getattr(retreval, shared[1]))
    arguments = set(inspect.signature(public).parameters) - {"self"}

    assert [argument for argument in arguments if not is_named(argument, text)] == []


@pytest.mark.slow
def test_each_public_name_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES if page.name != "CHANGELOG.md")
    names = [name.rpartition(".")[2] for name in [*public_names(), *public_methods()]]

    assert [name for name in names if not is_named(name, manual)] == []


def commands(command=main, name="retreval"):
    """Yield every command, with its name as it is typed."""
    if not isinstance(command, click.Group):
        yield name, command
        return
    context = click.Context(command)
    for word in command.list_commands(context):
        yield from commands(command.get_command(context, word), f"{name} {word}")


@pytest.mark.parametrize("name", dict(commands()))
def test_each_flag_says_what_it_does_and_states_its_real_default(name):
    command = dict(commands())[name]
    context = command.make_context(name, [], resilient_parsing=True)

    for flag in command.get_params(context):
        if not isinstance(flag, click.Option) or flag.hidden:
            continue
        record = flag.get_help_record(context)
        meaning, _, stated = record[1].partition("[default: ")
        assert meaning.strip(), record
        # A flag that is None leaves its default to the library.
        if (real := context.params.get(flag.name)) not in (None, False, ()):
            assert re.match(rf"{re.escape(str(real))}[;\]]", stated), record


def test_the_manuals_commands_use_only_flags_that_exist():
    flags = {
        name: {word for flag in command.params for word in flag.opts + flag.secondary_opts}
        for name, command in commands()
    }
    manual = "".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", " ")
    lines = re.findall(rf"^ *({'|'.join(flags)}) ([^#|\n]*)", manual, re.MULTILINE)

    assert len(lines) > 30
    for name, words in lines:
        assert set(re.findall(r"(?<!\S)--?[a-z][\w-]*", words)) <= flags[name], words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
