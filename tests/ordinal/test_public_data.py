"""A guard on one split. benchmarks/ordinal_quality.py measures the figures, over ten."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from retreval.ordinal import OrdinalRegressor


@pytest.mark.slow
def test_the_default_recipe_keeps_up_with_gradient_boosting_on_cement(shared_data):
    x = pd.read_csv(shared_data / "ordinal" / "cement_strength.csv")
    y = x.pop("response")
    x_train, x_test, y_train, y_test = train_test_split(
        x, y, test_size=0.4, stratify=y, random_state=0
    )

    def error(model):
        return np.abs(model.fit(x_train, y_train).predict(x_test).round() - y_test).mean()

    assert error(OrdinalRegressor(random_state=0)) < error(HistGradientBoostingRegressor()) + 0.04
