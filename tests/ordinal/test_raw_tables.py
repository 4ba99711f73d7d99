"""Tables as they come: categories, booleans and missing values, in Python and from files."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

from retreval import InputError
from retreval.errors import InputWarning
from retreval.ordinal import OrdinalRegressor
from tests.ordinal.test_commands import output, run, save
from tests.ordinal.test_model_file import FIXTURES, contents

TRAIN = "train data.csv --target y --out new --epochs 8"


def raw(rows=300, seed=0):
    """The label counts a colour, a boolean, and whether a number is missing."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "colour": random.choice(["red", "dark, green", "None", None], rows),
            "flag": random.choice([True, False, None], rows),
            "size": np.where(random.random(rows) < 0.3, np.nan, random.normal(size=rows).round(2)),
            "plain": random.random(rows) < 0.5,
            "zone": pd.Categorical(random.choice([10, 20, np.nan], rows)),
            2020: pd.array(random.choice([1, 2, None], rows), "Int64"),
            "blank": np.nan,
        }
    )
    return x, 1 * (x.colour == "red") + x.flag.isin([True]) + x["size"].isna()


def fitted(x, y, **settings):
    return OrdinalRegressor(**{"epochs": 15, "random_state": 0, **settings}).fit(x, y)


def predicted(line="predict new data.csv"):
    done = run(line)
    assert (done.exit_code, done.stderr) == (0, "")
    return pd.read_csv(io.StringIO(done.stdout))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return fitted(*raw())


@pytest.mark.parametrize("recipe", ["default", "classic"])
def test_categories_booleans_and_being_missing_are_learned(recipe):
    assert fitted(*raw(), recipe=recipe).score(*raw(seed=1)) > 0.97


@pytest.mark.parametrize(
    "options", [{}, {"index": True, "na_rep": "NA"}, {"sep": ";", "decimal": ","}]
)
def test_a_frames_csv_is_predicted_as_the_frame_is(model, options):
    x, _ = raw(seed=1)
    model.save("new")
    save(x.iloc[:, ::-1], **options)

    np.testing.assert_allclose(predicted().expected_level, model.expected_level(x), atol=1e-12)


def test_other_forms_of_the_same_table_predict_alike(model):
    x, _ = raw(seed=1)
    forms = [
        pd.read_csv(io.StringIO(x.to_csv(index=False)), keep_default_na=False),
        x.convert_dtypes(),
        x.assign(colour=" " + x.colour.str.upper(), zone=x.zone.astype("Int64")),
        x.to_numpy(),
        x.to_numpy().tolist(),
        pl.read_csv(io.StringIO(x.to_csv(index=False))),
    ]

    for form in forms:
        np.testing.assert_array_equal(model.predict_proba(form), model.predict_proba(x))


def test_a_table_of_categories_alone_trains_and_is_stored():
    x, y = [["a"], ["b"], ["c"]] * 20, [2, 0, 1] * 20

    fitted(x, y, epochs=40).save("new")

    assert OrdinalRegressor.load("new").predict(x).tolist() == y


def test_a_masked_cell_is_missing():
    x = np.ma.masked_array(np.ones((60, 1)), np.arange(60) % 2)

    assert fitted(x, x.mask[:, 0], epochs=40).predict([[1], [np.nan]]).tolist() == [False, True]


def test_what_training_did_not_see_is_counted_in_one_warning(model):
    x = raw(5, seed=2)[0].assign(colour=["blue", "red", "blue", "pink", None], plain=None)

    with pytest.warns(InputWarning) as caught:
        assert np.isfinite(model.predict_proba(x)).all()

    (message,) = (str(warning.message) for warning in caught)
    assert "3 rows with a new category ('blue', 'pink') in column 'colour'" in message
    assert "5 missing values in column 'plain'" in message


def test_rows_without_weight_teach_no_category():
    x, y = raw()
    model = OrdinalRegressor(epochs=1).fit(x, y, sample_weight=x.colour != "red")

    with pytest.warns(InputWarning, match="new category .'red'"):
        model.predict(x)


def test_na_beside_empty_cells_is_a_category():
    x, y = pd.DataFrame({"region": ["NA", "EU", None] * 20}), [0, 1, 2] * 20
    fitted(x, y, epochs=40).save("new")
    save(x, index=True)

    assert predicted().prediction.tolist() == y


def test_spellings_that_differ_in_level_are_refused_unless_declared():
    x, y = pd.DataFrame({"gene": ["AA", "Aa", "aa"] * 20}), [0, 1, 2] * 20

    with pytest.raises(InputError, match=r"'gene' holds 'AA' and 'Aa'.*astype"):
        fitted(x, y)

    assert fitted(x.astype("category"), y, epochs=40).score(x, y) == 1


def test_spellings_are_one_category_in_training_as_in_prediction():
    x, y = pd.DataFrame({"colour": ["red", "blue", "red", "Red"] * 15}), [0, 1, 0, 0] * 15

    model = fitted(x, y)

    clean = x.assign(colour=x.colour.str.lower())
    np.testing.assert_array_equal(model.predict_proba(x), fitted(clean, y).predict_proba(clean))
    assert len(set(model.expected_level([["red"], ["Red"], ["RED"]]))) == 1


def test_all_bad_columns_are_named_at_once():
    x, y = raw()
    x = x.assign(note=[f"seen on day {day}" for day in x.index], size=x["size"].astype(object))
    x.loc[7, "size"] = "small"
    save(x.assign(y=y.mask(y.index == 2)))

    with pytest.raises(InputError, match=r"(?s)2 columns.*row 7, column 'size'.*'note'.*free text"):
        fitted(x, y)
    said = run(TRAIN).stderr
    assert all(
        part in said for part in ("row 9, column 'size'", "'note'", "row 4, column 'y' is empty")
    )
    assert not Path("new").exists()


def test_train_lists_how_it_read_each_column():
    x, y = raw()
    save(x.assign(y=y, doors=np.resize(["2", "4", "5more"], 300)))
    line = f"{TRAIN} --categorical doors --categorical ZONE"

    lines = [" ".join(line.split()) for line in output(line).splitlines()]

    assert "--categorical" in run(TRAIN).stderr
    assert {
        "colour 3 categories ('None', 'dark, green', 'red'), some missing",
        "flag booleans, some missing",
        "size numbers, some missing",
        "plain booleans",
        "zone 2 categories ('10.0', '20.0'), some missing",
        "blank empty, and not used",
        "doors 3 categories ('2', '4', '5more')",
    } <= set(lines)
    assert json.loads(output(f"{line} --format json"))["features"]["plain"]["kind"] == "boolean"


def test_a_row_of_only_missing_values_keeps_its_place_among_the_predictions():
    x, y = raw()
    x = x[["colour", "size"]]
    model = fitted(x, y)
    model.save("new")
    save(x)

    done = run("predict new data.csv")

    assert done.stderr == ""
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(done.stdout)).expected_level, model.expected_level(x)
    )


def test_columns_whose_names_are_numbers_go_by_name(graded):
    x, y = graded()
    for names in (["age", 2020, 2021], [2019, 2020, 2021], range(3)):
        named = x.set_axis(names, axis=1)
        model = fitted(named, y)

        assert (model.predict_proba(named.iloc[:, ::-1]) == model.predict_proba(x.to_numpy())).all()


def test_an_id_in_a_file_sorted_by_label_is_refused(graded):
    x, y = graded()
    table = x.assign(y=y, sample_id=10 * np.arange(240))

    save(table)
    assert run(TRAIN).stderr == ""
    save(table.assign(y=np.sort(y)))
    done = run(TRAIN)
    assert done.exit_code == 2 and "--ignore 'sample_id'" in done.stderr
    assert "--accept row-numbers" in done.stderr and output(f"{TRAIN} --accept row-numbers")
    assert run(f"{TRAIN} --ignore sample_id").stderr == ""


@pytest.mark.parametrize("batches", [1, 2, 8])
@pytest.mark.parametrize("ids", [np.arange(240), np.arange(240) + 5000 * (np.arange(240) > 119)])
def test_row_numbers_are_refused_in_sorted_batches_and_after_a_shuffle(graded, batches, ids):
    y = np.sort(np.arange(240).reshape(batches, -1) % 3).ravel()
    x = graded()[0].assign(sample_id=ids).sample(frac=1, random_state=0)

    with pytest.raises(InputError, match=r"'sample_id'.*accept=.row-numbers"):
        fitted(x, y[x.index])
    assert fitted(x, y[x.index], epochs=1, accept="row-numbers").n_features_in_ == 4


def test_a_whole_numbered_measure_that_decides_the_label_is_no_row_number(graded):
    income = np.random.default_rng(0).choice(100_000, 240, replace=False)
    x = graded()[0].assign(income=income)
    assert fitted(x, income // 40_000).score(x, income // 40_000) > 0.9


@pytest.mark.parametrize("edges", [[0, 5, 25, 100], [-np.inf, 5, 25.5, np.inf]])
def test_intervals_train_save_and_load_in_their_order(edges):
    x = pd.DataFrame({"age": [2, 15, 60] * 20})
    y = pd.cut(x.age, edges).rename("y")
    texts = list(map(str, y.cat.categories))
    fitted(x, y, epochs=40).save("stored")
    save(x.assign(y=y))

    loaded = OrdinalRegressor.load("stored")

    assert loaded.classes_.tolist() == y.cat.categories.tolist()
    assert loaded.score(x, y) == 1
    report = json.loads(output("evaluate stored data.csv --format json"))
    assert (report["levels"], report["metrics"]["accuracy"]) == (texts, 1)
    for flags, wanted in [("", texts), (f"--levels '{','.join(texts[::-1])}'", texts[::-1])]:
        done = run(f"{TRAIN} {flags} --format json")
        assert (json.loads(done.stdout)["levels"], done.stderr) == (wanted, "")


def test_a_continuous_target_is_refused_unless_its_levels_are_stated(graded):
    x, y = graded(244)[0], np.arange(244) % 123 / 10

    with pytest.raises(InputError, match="123 levels in 244 rows"):
        fitted(x, y, epochs=1)
    assert len(fitted(x, y, epochs=1, levels=np.unique(y)).classes_) == 123


@pytest.mark.parametrize(
    "settings", [{}, {"method": "coral"}, {"method": "corn", "recipe": "classic"}]
)
def test_torchs_default_type_does_not_change_the_model(settings):
    x, y = raw()
    wanted = fitted(x, y, epochs=3, **settings).predict_proba(x)

    torch.set_default_dtype(torch.float64)
    try:
        found = fitted(x, y, epochs=3, **settings).predict_proba(x)
    finally:
        torch.set_default_dtype(torch.float32)

    np.testing.assert_array_equal(found, wanted)


def test_format_2_still_opens_and_means_the_same():
    path, (x, y) = FIXTURES / "format2-default-niu.safetensors", raw(seed=1)
    about, _ = contents(path)

    model = OrdinalRegressor.load(path)

    assert about["format"] == 2
    assert about["features"][0] == {
        "kind": "category",
        "categories": ["None", "dark, green", "red"],
        "has_missing": True,
    }
    assert model.score(x, pd.cut(y, [-np.inf, 0, 1, 2, 3])) > 0.97
