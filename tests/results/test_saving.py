import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import retreval
from retreval import InputError
from tests.stored import inputs

TESTS = Path(__file__).parents[1]
FORMAT_1 = TESTS / "reports/result_format_1.json"
FORMAT_2 = TESTS / "stored/result_format_2.json"


def picture(result):
    retreval.plots.summary(result).savefig(pixels := io.BytesIO(), format="raw", dpi=40)
    return pixels.getvalue()


@pytest.mark.parametrize("make", [inputs.result, inputs.run_result])
def test_a_reopened_result_prints_and_compares_as_before(tmp_path, make):
    result = make()
    retreval.save(result, tmp_path / "a.json")

    again = retreval.load(tmp_path / "a.json")

    for format in ("table", "json", "csv", "markdown", "latex"):
        assert again.render(format) == result.render(format)
    assert again.to_frame("rows").equals(result.to_frame("rows"))
    reports = (retreval.compare({"a": first, "b": result}) for first in (result, again))
    assert next(reports).to_dict() == next(reports).to_dict()


def test_the_stored_format_2_opens_whole():
    result = retreval.load(FORMAT_2)

    by_hand = [(1 + 2 / 4) / 2, (1 + 2 / 3) / 2, (1 / 3 + 2 / 4) / 2]
    assert result.per_query("mAP", "rows").tolist() == pytest.approx(by_hand)
    assert (
        retreval.compare({"a": result, "b": inputs.result()})
        .difference("mAP", "a", "b", "rows")
        .ties
        == 3
    )
    assert picture(result) == picture(inputs.result())


def test_left_out_queries_are_null_in_strict_json(tmp_path):
    retreval.save(retreval.evaluate([[2, 1], [2, 1]], [[0, 1], [0, 0]], "MRR"), tmp_path / "a.json")

    stored = json.loads((tmp_path / "a.json").read_text(), parse_constant=pytest.fail)

    assert stored["directions"]["rows"]["per_query"] == {"MRR": [0.5, None]}
    np.testing.assert_equal(retreval.load(tmp_path / "a.json").per_query("MRR"), [0.5, np.nan])


def test_printed_json_opens_with_its_figures_and_says_why_not_more():
    result = retreval.load(FORMAT_1)

    assert result.to_dict() == json.loads(FORMAT_1.read_text())
    assert "0.7500" in str(retreval.table({"old": result}))
    for ask in (
        result.to_frame,
        lambda: result.by([1, 1, 2]),
        lambda: retreval.compare({"a": result, "b": result}),
    ):
        with pytest.raises(InputError, match="only the figures"):
            ask()


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        (FORMAT_2.read_text().replace('"format": 2', '"format": 3'), "newer"),
        (FORMAT_2.read_text()[:500], "not valid JSON"),
        (FORMAT_2.read_text().replace("[0.75, ", "[0.25, "), "damaged"),
        ((TESTS / "reports/comparison_format_1.json").read_text(), "a comparison"),
        ('{"name": "package", "version": "1.0"}', "not a retreval result"),
    ],
    ids=["newer", "cut", "edited", "comparison", "foreign"],
)
def test_other_files_get_one_message(tmp_path, text, mention):
    (tmp_path / "a.json").write_text(text)

    with pytest.raises(InputError, match=mention):
        retreval.load(tmp_path / "a.json", "result")


@given(st.data(), st.sampled_from([None, "x", -1, 1e308, [], {}, [[1]], True]))
def test_any_damage_is_refused_or_harmless(tmp_path_factory, data, junk):
    content = holder = json.loads(FORMAT_2.read_text())
    while True:
        key = data.draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
        if not isinstance(holder[key], dict | list) or not data.draw(st.integers(0, 4)):
            break
        holder = holder[key]
    holder[key] = junk
    path = tmp_path_factory.mktemp("damage") / "a.json"
    path.write_text(json.dumps(content))

    try:
        result = retreval.load(path, "result")
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert result == inputs.result()
        assert "mAP" in str(result)


def test_a_run_shallower_than_a_cutoff_says_so_also_when_reopened(tmp_path):
    shallow, enough = (
        retreval.evaluate(inputs.RUN, inputs.QRELS, ["MRR", k]) for k in ("P@4", "P@3")
    )
    retreval.save(shallow, tmp_path / "a.json")

    for result in (shallow, retreval.load(tmp_path / "a.json")):
        assert "the run is only 3 deep, short of the cutoff of P@4" in str(result)
    assert "deep" not in str(enough)


def test_junk_shows_in_the_signature_and_is_kept(tmp_path):
    relevance = retreval.Relevance.from_labels([7], [-1, 7, 3], cameras=([1], [2, 2, 2]))
    retreval.save(retreval.evaluate([[3, 2, 1]], relevance, protocol="reid"), tmp_path / "a.json")

    result = retreval.load(tmp_path / "a.json")

    assert "|junk:-1|" in result.signature
    assert result["mAP"] == 1
