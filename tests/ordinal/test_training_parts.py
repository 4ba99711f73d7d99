import numpy as np
import pytest
import torch

from retreval.ordinal import OrdinalRegressor
from retreval.ordinal.features import Encoded, Scaler
from retreval.ordinal.network import Architecture, Ensemble
from retreval.ordinal.train import (
    _Batch,
    _BestEpochs,
    _DeviceTable,
    choose_recipe,
    member_splits,
    stratified_holdout,
)


def test_scaler_by_hand():
    numbers, flags = np.array([[0.0], [1.0], [8.0], [np.nan]]), np.array([[0], [0], [0], [1]])
    scaler = Scaler.fit(Encoded(numbers, flags), [2], knots=3, ramps=2)

    known, unknown = scaler.transform(Encoded(np.array([[4.5], [np.nan]]), np.array([[1], [-1]])))

    # Mean 3 and variance 38/3. 4.5 lies midway from the median to the top: the quantile 0.75.
    expected = [1.5 / (38 / 3) ** 0.5, 0.25 * 12**0.5, 1 - 0.5, 0.5 - 0.5]
    assert known == pytest.approx([*expected, 0 - 0.75, 1 - 0.25])
    assert unknown.tolist() == [0, 0, 0.25, -0.25, 0, 0]


def test_holdout_takes_its_share_of_each_level_but_never_a_levels_only_row():
    levels = np.repeat([0, 1, 3, 4], [50, 30, 1, 10])
    for share, expected in ((0.2, [10, 6, 0, 0, 2]), (0.999, [49, 29, 0, 0, 9])):
        held = stratified_holdout(levels, np.arange(91), share, np.random.default_rng(0))
        assert np.bincount(levels[held]).tolist() == expected


def test_members_validate_on_their_own_stratified_rows_and_train_on_the_rest():
    levels = np.repeat([0, 1, 2], [150, 50, 1])

    training, validation = member_splits(levels, np.arange(201), 4, 10, np.random.default_rng(0))

    assert len(np.unique(validation)) == 4 * 20
    for trained, held in zip(training, validation, strict=True):
        assert sorted([*trained, *held]) == list(range(201))
        assert np.bincount(levels[held]).tolist() == [15, 5]


def test_no_member_trains_on_a_copy_of_a_row_that_it_validates_on():
    groups = np.repeat(np.arange(200), 1 + np.arange(200) % 4)

    training, validation = member_splits(groups % 3, groups, 4, 10, np.random.default_rng(0))

    assert validation.shape == (4, 20)
    for trained, held in zip(training, validation, strict=True):
        assert set(groups[trained]) == set(range(200)) - set(groups[held])


def test_a_batch_expands_its_categories_and_the_table_does_not():
    numbers, flags = (
        np.array([[1.0], [np.nan], [3], [2]]),
        np.array([[1, 2], [0, 0], [1, 0], [1, 1]]),
    )
    encoded = Encoded(numbers, flags)
    scaler = Scaler.fit(encoded, [1, 1000], knots=0, ramps=0)
    table = _DeviceTable(encoded, scaler, np.arange(4), np.ones(4), torch.device("cpu"))

    batch = table.take(torch.tensor([[1], [0]]))

    assert batch.inputs[0, 0, :5].tolist() == [0, 1 - 0.25, 1 - 0.5, -0.25, -0.25]
    assert batch.inputs[1, 0, 1:5].tolist() == [-0.25, -0.5, -0.25, 1 - 0.25]
    np.testing.assert_array_equal(batch.inputs[:, 0], scaler.transform(encoded)[[1, 0]])
    assert sum(part.numel() for part in vars(table).values()) < 1100


def test_small_tables_are_trained_on_whole():
    training, validation = member_splits(
        np.arange(20) % 2, np.arange(20), 3, 10, np.random.default_rng(0)
    )
    assert training.shape == (3, 20) and validation.shape == (3, 0)


def test_each_member_keeps_its_own_best_epoch():
    network = Ensemble(Architecture("silu", 2, 1, members=2), "corn", n_inputs=1, n_levels=2)
    linear = network.head.linear.requires_grad_(False)
    linear.weight.zero_()
    all_high = _Batch(torch.zeros(2, 1, 1), torch.ones(2, 1, dtype=int), torch.ones(2, 1))
    best = _BestEpochs(network, lambda: [all_high])

    for biases in ([3.0, -1.0], [1.0, 2.0], [-1.0, 1.0]):
        linear.bias[:, 0, 0] = torch.tensor(biases)
        best.consider()
    best.restore()

    assert linear.bias.flatten().tolist() == [3.0, 2.0]


def test_noise_is_not_learned_with_confidence():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(600, 5)), random.integers(2, size=600)

    model = OrdinalRegressor(random_state=0, epochs=40).fit(x[:300], y[:300])

    assert np.abs(model.expected_level(x[300:]) - 0.5).mean() < 0.15


def test_classic_has_the_tutorials_schedule():
    recipe = choose_recipe("classic", (800, 8), None, None, None)
    assert (recipe.epochs, recipe.batch_size, recipe.learning_rate) == (50, 128, 0.05)
    assert not (recipe.weight_decay or recipe.one_cycle or recipe.validation_folds)
