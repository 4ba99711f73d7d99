"""The estimator. It follows scikit-learn's conventions without depending on scikit-learn."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends import choose_backend
from ..choices import ORDINAL_METHODS, ORDINAL_RECIPES, OrdinalMethod, OrdinalRecipe
from ..errors import InputError, check_choice, some
from . import _inputs
from ._features import encode, flag_counts, learn, warn_of_ids
from ._fitted import Fitted
from ._model_file import read_model, write_model
from ._recipes import choose_recipe
from ._scaler import Scaler
from ._tables import column_names, columns_of
from ._training import train


class OrdinalRegressor:
    """Predicts an ordered label from a table, with a neural network.

    Features are numbers, booleans or categories, and may be missing.

    Args:
        method: "niu", "coral" or "corn".
        recipe: "default" or "classic".
        device: "cpu", "cuda" or such as "cuda:1". None trains where `x` lives.
        random_state: a seed. On the CPU, the same seed gives the same model.
        levels: the labels, lowest first. None takes the order of an ordered pandas
            Categorical, or else sorts the labels.
        class_weight: "balanced", or {label: weight}.
        epochs, batch_size, learning_rate: None takes the recipe's.
        progress: whether to draw a bar. None draws it on a terminal, for long work.

    Attributes:
        classes_: the levels, lowest first.
        n_features_in_: the number of features.
        feature_names_in_: their names, if `x` had any.
    """

    _estimator_type = "classifier"  # scikit-learn before 1.6 reads this instead of the tags

    def __init__(
        self,
        method: OrdinalMethod = "niu",
        recipe: OrdinalRecipe = "default",
        device: Any = None,
        random_state: Any = None,
        *,
        levels: Sequence[Any] | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        progress: bool | None = None,
    ) -> None:
        self.method = method
        self.recipe = recipe
        self.device = device
        self.random_state = random_state
        self.levels = levels
        self.class_weight = class_weight
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.progress = progress

    def fit(self, x: Any, y: Any, sample_weight: Any = None) -> OrdinalRegressor:
        """Train on `x`, shaped (rows, features), and one label a row."""
        method = check_choice("method", self.method, ORDINAL_METHODS)
        recipe_name = check_choice("recipe", self.recipe, ORDINAL_RECIPES)
        _inputs.check_schedule(self.epochs, self.batch_size, self.learning_rate)
        random = _inputs.random_generator(self.random_state)
        device = choose_backend(x, "torch", self.device).device

        names = column_names(x)
        columns = columns_of(x, names)
        labels = _inputs.label_vector(y, len(columns[0].values))
        order = _inputs.declared_order(y) if self.levels is None else self.levels
        levels = _inputs.find_levels(labels, order)
        numbers = _inputs.level_numbers(labels, levels)
        weights = _inputs.row_weights(numbers, levels, sample_weight, self.class_weight)

        # A row without weight must not reach the scaler or BatchNorm either.
        features, encoded = learn(columns, weights > 0)
        numbers, weights = numbers[weights > 0], weights[weights > 0]
        if len(present := levels[np.unique(numbers)]) < 2:
            raise InputError(
                f"The labels have a single level to learn from ({some(present)}), but ordinal "
                "regression needs at least two. Check the label column and any weights."
            )
        if all(feature.kind == "empty" for feature in features):
            raise InputError("Every feature is missing in every training row. Check the table.")
        warn_of_ids(columns, features, encoded.numbers, numbers)

        shape = (len(numbers), max(encoded.numbers.shape[1], 1))
        recipe = choose_recipe(recipe_name, shape, self.epochs, self.batch_size, self.learning_rate)
        scaler = Scaler.fit(
            encoded, flag_counts(features), recipe.quantile_knots, recipe.quantile_ramps
        )
        network = train(
            scaler.transform(encoded),
            numbers,
            (weights / weights.mean()).astype(np.float32),
            n_levels=len(levels),
            method=method,
            recipe=recipe,
            device=device,
            random=random,
            progress=self.progress,
        )
        name = getattr(y, "name", None)
        target = name if isinstance(name, str) else None
        return self._adopt(Fitted(network, scaler, recipe_name, levels, names, target, features))

    def predict(self, x: Any) -> np.ndarray:
        """Each row's label: the level numbered by how many tasks' probabilities exceed 0.5."""
        return predictions(self, x).labels

    def predict_proba(self, x: Any) -> np.ndarray:
        """Each level's probability, shaped (rows, levels), in the order of `classes_`."""
        return predictions(self, x).probabilities

    def expected_level(self, x: Any) -> np.ndarray:
        """The mean level under `predict_proba`, from 0 for the lowest to K − 1: a ranking score."""
        return predictions(self, x).expected_levels

    def score(self, x: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, as for every scikit-learn classifier."""
        predicted = self.predict(x)
        right = predicted == _inputs.label_vector(y, len(predicted))
        return float(np.average(right, weights=_inputs.sample_weights(sample_weight, len(right))))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one safetensors file, whole or not at all."""
        write_model(path, fitted_of(self))

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: Any = None) -> OrdinalRegressor:
        """Read a model onto `device`, by default the CPU, wherever it was trained."""
        fitted = read_model(path)
        fitted.network.to(choose_backend(None, "torch", device).device)
        model = cls(fitted.network.method, fitted.recipe, device, levels=fitted.levels.tolist())
        return model._adopt(fitted)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> OrdinalRegressor:
        known = self.get_params()
        if unknown := [name for name in params if name not in known]:
            raise InputError(f"There is no parameter {unknown[0]!r}; there are {some(known, 20)}.")
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name].default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        # As a classifier it gets stratified folds, so that every fold sees the rare levels.
        return Tags(
            "classifier",
            TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(allow_nan=True, string=True),
        )

    def _adopt(self, fitted: Fitted) -> OrdinalRegressor:
        self._fitted = fitted
        self.classes_ = fitted.levels
        self.n_features_in_ = len(fitted.readings)
        vars(self).pop("feature_names_in_", None)
        if fitted.columns is not None:
            self.feature_names_in_ = np.array(fitted.columns, dtype=object)
        return self


class Predictions(NamedTuple):
    labels: np.ndarray
    expected_levels: np.ndarray
    probabilities: np.ndarray


def predictions(model: OrdinalRegressor, x: Any) -> Predictions:
    """For the rest of the package."""
    fitted = fitted_of(model)
    columns = columns_of(x, fitted.columns)
    if len(columns) != model.n_features_in_:
        raise InputError(
            f"x has {len(columns)} features, but the model was trained on "
            f"{model.n_features_in_}. Pass the same columns, in the same order."
        )
    above = fitted.probabilities_above(encode(columns, fitted.readings))
    return Predictions(
        model.classes_[(above > 0.5).sum(axis=1)],
        above.sum(axis=1),
        np.diff(1 - above, axis=1, prepend=0, append=1),
    )


def fitted_of(model: OrdinalRegressor) -> Fitted:
    """For the rest of the package."""
    if not hasattr(model, "_fitted"):
        raise _not_fitted_error()
    return model._fitted


def _not_fitted_error() -> Exception:
    """An InputError that, where scikit-learn is in use, is its NotFittedError as well."""
    kind: type[Exception] = InputError
    if (theirs := sys.modules.get("sklearn.exceptions")) is not None:
        kind = type("NotFittedError", (InputError, theirs.NotFittedError), {})
    return kind("This model is not fitted. Call fit, or use OrdinalRegressor.load.")
