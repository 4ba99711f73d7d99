"""The names of metrics, and the command that lists them."""

import re

import pytest
from click.testing import CliRunner

import retreval
from retreval import InputError
from retreval.cli.metrics import command
from retreval.metrics import parse_metrics
from retreval.metrics.registry import DEFINITIONS, parse_call


@pytest.mark.parametrize(
    ("name", "is_bare"),
    [
        *((name, True) for name in ("mAP", "map", "AP", "nDCG", "nDCG()")),
        *((name, False) for name in ("mAP(norm=R)", "mAP(rel=1)", "nDCG(gain=linear)", "nDCG@R")),
    ],
)
def test_a_name_is_bare_unless_it_states_an_option_or_a_cutoff(name, is_bare):
    assert parse_metrics(name)[name].is_bare == is_bare


@pytest.mark.parametrize(
    "name", ["micro_AP", "micro-auc", "EER", "TAR(far=1e-4)", "best_F1", "recall(precision=0.9)"]
)
def test_a_metric_of_pairs_points_to_evaluate_pairs(name):
    with pytest.raises(InputError, match=r"retreval\.evaluate_pairs"):
        retreval.evaluate([[1, 0]], [[1, 0]], name)


def test_a_call_splits_into_its_name_and_options():
    assert parse_call(" k-Reciprocal( K1 = 20, k2=6, )") == (
        "k-Reciprocal",
        {"k1": "20", "k2": "6"},
    )
    assert parse_call("csls") == ("csls", {})
    assert parse_call("csls(k=1") is None
    with pytest.raises(InputError, match="gives an option twice"):
        parse_call("csls(k=1,K=2)")


def test_the_command_lists_every_metric_in_spellings_that_are_accepted():
    output = CliRunner().invoke(command, catch_exceptions=False).output
    of_queries, of_pairs = output.split("\n\nFor `retreval pairs`")
    sections = of_queries.split("\n\n")[2:]

    assert len(sections) == len(DEFINITIONS)
    assert "TAR(far=1e-4)\n  The greatest TAR" in of_pairs
    assert "F1@k\n  2 h(k) / (k + R)\n    rel=x" in output
    assert max(map(len, output.splitlines())) <= 80
    for section, name in zip(sections, DEFINITIONS, strict=True):
        heading, formula = section.splitlines()[:2]
        cutoff = "@5" if heading.startswith(f"{name}@k") else ""
        options = re.findall(r"^    (\w+=\w+)", section, re.MULTILINE)
        spellings = [name, *(f"{name}({option.replace('=x', '=0.5')})" for option in options)]
        metrics = parse_metrics([spelling + cutoff for spelling in spellings])
        assert {metric.definition.name for metric in metrics.values()} == {name}
        assert re.match(r"  \S", formula)
