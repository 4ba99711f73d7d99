import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from retreval import InputError
from retreval.ordinal import OrdinalRegressor

NAMES = np.array(["low", "medium", "high"])


def quick(**settings):
    return OrdinalRegressor(**{"epochs": 8, "random_state": 0, **settings})


@pytest.mark.parametrize("recipe", ["default", "classic"])
@pytest.mark.parametrize("method", ["niu", "coral", "corn"])
def test_learns_and_gives_valid_probabilities(graded, method, recipe):
    x, y = graded(seed=1)
    model = quick(method=method, recipe=recipe, epochs=20).fit(*graded())
    wild = pd.concat([x, x * 1e3, x * -1e300])

    probabilities = model.predict_proba(wild)

    assert model.score(x, y) > 0.9
    assert probabilities.shape == (len(wild), 3) and probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(model.expected_level(wild), probabilities @ [0, 1, 2], atol=1e-12)


def test_contradicting_tasks_still_give_probabilities_and_the_counted_level(graded):
    x, y = graded()
    model = quick(epochs=1).fit(x, y)
    linear = model._fitted.network.head.linear
    with torch.no_grad():
        linear.weight.zero_()
        linear.bias[:] = torch.tensor([0.7, 0.3, 0.2, 0.8]).log()  # above 0: 0.3; above 1: 0.8

    assert model.predict_proba(x[:1])[0] == pytest.approx([0.2, 0.5, 0.3])
    assert model.expected_level(x[:1]) == pytest.approx([1.1])
    assert model.predict(x[:1]).tolist() == [1]


@pytest.mark.parametrize("recipe", ["default", "classic"])
def test_a_rows_prediction_does_not_depend_on_the_rows_beside_it(graded, recipe):
    x, y = graded()
    model = quick(recipe=recipe, epochs=2).fit(x, y)

    among_many = model.predict_proba(pd.concat([x * 5] * 20 + [x[:1]]))[-1]

    np.testing.assert_allclose(model.predict_proba(x[:1])[0], among_many, atol=1e-5)


def test_classic_is_the_tutorials_network_with_as_many_tasks_as_the_data_needs(graded):
    network = quick(recipe="classic", epochs=1).fit(*graded())._fitted.network

    kinds = [torch.nn.LeakyReLU, torch.nn.Dropout, torch.nn.BatchNorm1d]
    assert all(map(isinstance, [*network.body[1:4], *network.body[5:]], kinds * 2))
    assert network.body[2].p == 0.2
    hidden = (3 * 300 + 2 * 300) + (300 * 300 + 2 * 300)
    assert sum(values.numel() for values in network.parameters()) == hidden + 301 * 2 * 2


@pytest.mark.parametrize("rows", [2, 128, 129, 257])
def test_classic_survives_a_last_batch_of_one(graded, rows):
    x, y = graded(rows)
    assert np.isfinite(quick(recipe="classic", epochs=1).fit(x, y).expected_level(x)).all()


def test_twenty_rows_are_enough_for_an_easy_rule(graded):
    assert OrdinalRegressor(random_state=0).fit(*graded(20)).score(*graded(seed=1)) > 0.8


def test_units_and_constant_columns_do_not_matter(graded):
    x, y = graded()
    odd = x.assign(a=x.a * 1e200, b=x.b * 1e-200, constant=0.1)
    model = quick().fit(odd, y)

    assert model.score(odd, y) > 0.9
    np.testing.assert_array_equal(
        model.predict_proba(odd.assign(constant=99)), model.predict_proba(odd)
    )


class TestLevels:
    def test_numbers_are_sorted_and_come_back_as_given(self, graded):
        x, y = graded()
        labels = np.array([-2.5, 3, 100])[y]
        model = quick().fit(x, labels)
        assert model.classes_.tolist() == [-2.5, 3, 100]
        assert (model.predict(x) == labels).mean() > 0.9

    @pytest.mark.parametrize("categorical", [False, True])
    def test_a_given_order_trains_as_its_numbers_would(self, graded, categorical):
        x, y = graded()
        if categorical:
            model = quick().fit(x, pd.Series(pd.Categorical(NAMES[y], NAMES, ordered=True)))
        else:
            model = quick(levels=list(NAMES)).fit(x, list(NAMES[y]))
        assert model.levels_.tolist() == ["low", "medium", "high"]
        assert model.predict(x).tolist() == NAMES[quick().fit(x, y).predict(x)].tolist()

    def test_text_without_an_order_is_refused(self, graded):
        x, y = graded()
        with pytest.raises(InputError, match=r"'high', 'low', 'medium'.*order.*levels="):
            quick(epochs=1).fit(x, NAMES[y])

    @pytest.mark.parametrize("levels", [["1", "2", "10"], ["-3", "-1.5", "1e1"], ["no", "Yes"]])
    def test_text_that_shows_its_order_takes_it(self, graded, levels):
        x, y = graded()
        model = quick(epochs=1).fit(x, np.array(levels)[y % len(levels)])
        assert model.levels_.tolist() == levels

    def test_a_polars_enum_has_its_order(self, graded):
        x, y = graded()
        model = quick(epochs=1).fit(x, pl.Series(NAMES[y], dtype=pl.Enum(NAMES.tolist())))
        assert model.levels_.tolist() == ["low", "medium", "high"]

    def test_a_listed_level_may_have_no_rows(self, graded):
        x, y = graded()
        probabilities = quick(levels=[0, 1, 2, 3]).fit(x, y).predict_proba(x)
        assert probabilities.shape[1] == 4 and probabilities[:, 3].mean() < 0.02


class TestWeights:
    """With a constant feature, the best probabilities are the levels' shares of the weight."""

    x, y = np.ones((400, 1)), np.repeat([0, 1], [300, 100])

    @pytest.mark.parametrize(
        ("class_weight", "sample_weight", "share"),
        [
            (None, None, 1 / 4),
            ("balanced", None, 1 / 2),
            ({1: 9}, None, 3 / 4),
            (None, 1 + 8 * y, 3 / 4),
            ({0: 3}, 1 + 8 * y, 1 / 2),
        ],
    )
    def test_shares(self, class_weight, sample_weight, share):
        model = quick(class_weight=class_weight, epochs=15).fit(self.x, self.y, sample_weight)
        assert model.predict_proba([[1]])[0, 1] == pytest.approx(share, abs=0.04)

    def test_a_row_of_no_weight_is_as_if_absent(self, graded):
        x, y = graded()
        weighted = quick().fit(x, y, np.arange(len(y)) < 150)
        without = quick().fit(x[:150], y[:150])
        np.testing.assert_array_equal(weighted.predict_proba(x), without.predict_proba(x))


class TestRepeatability:
    @pytest.mark.parametrize("recipe", ["default", "classic"])
    def test_a_seed_fixes_the_model_in_any_thread_and_spares_the_callers_state(
        self, graded, recipe
    ):
        x, y = graded()
        before = torch.get_rng_state()

        def fit(seed):
            return quick(recipe=recipe, epochs=2, random_state=seed).fit(x, y).predict_proba(x)

        with ThreadPoolExecutor(3) as pool:
            first, again, other = pool.map(fit, [1, 1, 2])

        np.testing.assert_array_equal(first, again)
        assert not np.array_equal(first, other)
        assert torch.equal(torch.get_rng_state(), before)

    @pytest.mark.parametrize(
        "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
    )
    def test_the_callers_torch_modes_change_nothing(self, graded, mode):
        x, y = graded()
        with mode():
            inside = quick(epochs=2).fit(x, y).predict_proba(x)
        np.testing.assert_array_equal(inside, quick(epochs=2).fit(x, y).predict_proba(x))

    @pytest.mark.parametrize("recipe", ["default", "classic"])
    @pytest.mark.parametrize("method", ["niu", "coral", "corn"])
    def test_every_tensor_is_made_on_the_chosen_device(self, graded, tmp_path, method, recipe):
        x, y = graded()
        model = quick(method=method, recipe=recipe, epochs=1, device="cpu")
        # A tensor made with no device now holds no data, as a stray one would be lost to a GPU.
        with torch.device("meta"):
            model.fit(x, y).save(tmp_path / "model")
            inside = OrdinalRegressor.load(tmp_path / "model").predict_proba(x)
        np.testing.assert_array_equal(inside, model.fit(x, y).predict_proba(x))

    @pytest.mark.parametrize(
        "convert",
        [np.asfortranarray, np.ndarray.tolist, lambda x: torch.tensor(x, requires_grad=True)],
    )
    def test_the_container_changes_nothing(self, graded, convert):
        frame, y = graded()
        x = frame.to_numpy()
        ours = quick(epochs=2).fit(convert(x), torch.tensor(y)).predict_proba(convert(x))
        np.testing.assert_array_equal(ours, quick(epochs=2).fit(frame, y).predict_proba(frame))


class TestScikitLearn:
    def test_clone_and_pickle(self, graded):
        x, y = graded()
        model = quick(method="corn", levels=[0, 1, 2], class_weight={0: 2}).fit(x, y)
        copy = clone(model)
        assert copy.get_params() == model.get_params() and not hasattr(copy, "classes_")
        with pytest.raises(NotFittedError):
            copy.predict(x)
        unpickled = pickle.loads(pickle.dumps(model))
        np.testing.assert_array_equal(unpickled.predict_proba(x), model.predict_proba(x))

    def test_probabilities_are_in_the_sorted_order_that_log_loss_expects(self, graded):
        x, y = graded()
        model = quick(levels=NAMES).fit(x, NAMES[y])
        by_level = quick().fit(x, y).predict_proba(x)

        assert model.classes_.tolist() == ["high", "low", "medium"]
        np.testing.assert_array_equal(model.predict_proba(x), by_level[:, [2, 0, 1]])
        wanted = np.log(by_level[np.arange(len(y)), y]).mean()
        assert get_scorer("neg_log_loss")(model, x, NAMES[y]) == pytest.approx(wanted)

    def test_cross_validation_is_stratified(self, graded):
        x, y = graded()
        order = np.argsort(y)
        assert cross_val_score(quick(), x.iloc[order], y[order], cv=3).min() > 0.8

    def test_grid_search_over_a_pipeline_with_weights(self, graded):
        x, y = graded()
        x.loc[0, "noise"] = np.nan
        search = GridSearchCV(
            make_pipeline(SimpleImputer(), quick()),
            {"ordinalregressor__learning_rate": [1e-9, 0.02]},
            scoring="neg_mean_absolute_error",
            cv=2,
            error_score="raise",
        ).fit(x, y, ordinalregressor__sample_weight=np.ones(len(y)))
        assert search.best_params_ == {"ordinalregressor__learning_rate": 0.02}
        assert search.predict_proba(x).shape == (len(y), 3)
        assert "OrdinalRegressor" in search._repr_html_()


def test_labels_and_weights_are_matched_to_a_frame_by_index(graded):
    x, y = graded()
    x.index += 1000
    labels, weights = pd.Series(y, x.index), pd.Series(1 + y, x.index)
    wanted = quick().fit(x, y, 1 + y)

    model = quick().fit(x, labels.sample(frac=1, random_state=0), weights[::-1])

    np.testing.assert_array_equal(model.predict_proba(x), wanted.predict_proba(x))
    assert model.score(x, labels[::-1]) == model.score(x, pd.Series(y)) == model.score(x, y) > 0.9
    with pytest.raises(InputError, match=r"cannot be matched.*y\.to_numpy"):
        model.score(x, pd.Series(y, x.index + 1))
    with pytest.raises(InputError, match="none of the model's levels"):
        model.score(x, y.astype(str))


def test_columns_are_matched_by_name(graded):
    x, y = graded()
    model = quick(epochs=2).fit(x, y)

    shuffled = x.assign(comment="text")[["noise", "comment", "b", "a"]]

    assert model.feature_names_in_.tolist() == ["a", "b", "noise"]
    np.testing.assert_array_equal(model.predict_proba(shuffled), model.predict_proba(x))
    with pytest.raises(InputError, match="lacks the columns 'b'"):
        model.predict(x.drop(columns="b"))
    with pytest.raises(InputError, match="2 features, but the model was trained on 3"):
        model.predict(np.zeros((1, 2)))


X, Y = [[0.0], [1.0], [2.0]], [0, 1, 2]


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, ([[0], [1], [np.inf]], Y), "row 2, column 0 holds an infinite value"),
        ({}, ([[np.nan]] * 3, Y), "missing in every training row"),
        ({}, ([[0], ["n.a."], [2]], Y), "row 1, column 0 holds 'n.a.', in a column of numbers"),
        ({}, (pd.DataFrame({"day": pd.to_datetime(Y)}), Y), "column 'day' .* type Timestamp"),
        ({}, (pd.DataFrame([[0, 1]] * 3, columns=["a", "a"]), Y), "two columns named 'a'"),
        ({}, ([0, 1, 2], Y), r"must be \(rows, features\)"),
        ({}, (np.zeros((0, 2)), []), "empty"),
        ({}, (X, [0, 1]), "one label a row"),
        ({}, (X, ["a", None, "b"]), "y has a missing value in row 1"),
        ({}, (X, ["a", 1, 2]), "cannot be sorted"),
        ({}, (X, ["1", "1.0", "2"]), "does not show their order"),
        ({}, ([["2,374.6"], ["1,100.0"], ["1,100.0"]], Y), "grouping thousands"),
        ({}, (X, [4, 4, 4]), "single level"),
        ({}, (X, Y, [1, 0, 0]), "single level"),
        ({}, (X, Y, [1, -1, 1]), "sample_weight holds -1"),
        ({}, (X, Y, [0, 0, 0]), "zero throughout"),
        ({}, (np.zeros((501, 1)), np.arange(501)), "501 levels"),
        ({"levels": [0, 1]}, (X, Y), "'2' is not among the levels"),
        ({"levels": [0, 1, 1, 2]}, (X, Y), "each level once"),
        ({"class_weight": {7: 1}}, (X, Y), "class_weight names '7'"),
        ({"class_weight": "even"}, (X, Y), "balanced"),
        ({"method": "probit"}, (X, Y), "'niu', 'coral', 'corn'"),
        ({"recipe": "best"}, (X, Y), "'default', 'classic'"),
        ({"epochs": 0}, (X, Y), "epochs is 0"),
        ({"learning_rate": np.nan}, (X, Y), "learning_rate is nan"),
        ({"random_state": -1}, (X, Y), "random_state is -1"),
        ({"device": "cuda:99"}, (X, Y), "is not there"),
        ({"learning_rate": 1e6}, (X, Y), "diverged"),
        ({"learning_rate": 1e30, "epochs": 1}, (X, Y), "diverged"),
        ({"learning_rate": 1e6, "recipe": "classic"}, (X, Y), "diverged"),
    ],
)
def test_bad_input_gets_a_clear_error_and_leaves_the_model_unfitted(settings, arguments, message):
    model = quick(**settings)
    with pytest.raises(InputError, match=message):
        model.fit(*arguments)
    with pytest.raises(InputError, match="not fitted"):
        model.predict(X)


def run_python(code):
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)


def test_without_torch_the_command_says_how_to_install_it():
    done = run_python(
        "import sys; sys.modules['torch'] = None; from retreval.cli import main;"
        "main(['ordinal', 'train', '--help'], standalone_mode=False);"
        "main(['ordinal', 'predict', 'model', 'data'])"
    )
    assert done.returncode == 2 and "--target" in done.stdout
    assert 'pip install ".[torch]"' in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
def test_scikit_learn_is_not_needed_and_the_evaluator_does_not_load_the_trainer():
    done = run_python(
        "import sys; sys.modules['sklearn'] = None; import retreval;"
        "assert 'retreval.ordinal' not in sys.modules; import retreval.ordinal as o;"
        "print(o.OrdinalRegressor(random_state=0).fit([[0], [1]], [3, 5]).predict([[0], [1]]))"
    )
    assert done.stdout == "[3 5]\n", done.stderr
