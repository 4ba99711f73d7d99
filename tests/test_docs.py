"""The examples in the manual and the docstrings print what they show, and links lead somewhere."""

import doctest
import inspect
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import retreval

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = ["compat", "distributed", "ordinal", "plots", "rescore", "training"]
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


@pytest.mark.slow
@pytest.mark.parametrize("name", public_names())
def test_each_public_name_documents_its_arguments_and_has_an_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = attrgetter(name)(retreval)
    names = {"retreval": retreval, "np": np, "pd": pd, **vars(inspect.getmodule(public))}
    runner = doctest.DocTestRunner(optionflags=LENIENT)

    for example in doctest.DocTestFinder().find(public, name, globs=names):
        runner.run(example)

    assert runner.tries > 0
    assert runner.failures == 0
    if inspect.isfunction(public) and "those of `retreval.evaluate" not in public.__doc__:
        assert [
            name for name in inspect.signature(public).parameters if name not in public.__doc__
        ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
