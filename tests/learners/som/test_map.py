import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale
from support import SHARED, mixed_table, needs_shared

import secondguess as sg
from secondguess.learners.som.clustering import _cut, _ward
from secondguess.learners.som.training import Points, organize

BLOBS, BLOB = make_blobs([150, 100, 50], centers=np.eye(3) * 12, random_state=0)


def test_an_epoch_matches_kohonens_batch_rule():
    random = np.random.default_rng(0)
    cells, units, weights = (
        random.normal(size=(50, 3)),
        random.normal(size=(12, 3)),
        random.random(50),
    )
    places = np.indices((3, 4)).reshape(2, -1).T
    winners = places[cdist(cells, units).argmin(axis=1)]
    pulls = np.exp(-cdist(places, winners, "sqeuclidean") / (2 * 0.8**2)) * weights
    found = organize(Points(cells, None), weights, units, (3, 4), np.array([0.8]), random, None)
    np.testing.assert_allclose(found, pulls @ cells / pulls.sum(axis=1)[:, None], atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_weighted_ward_matches_scipy_on_repeated_points(seed):
    random = np.random.default_rng(seed)
    points, counts = random.normal(size=(30, 3)), random.integers(1, 6, 30)
    merges = _ward(cdist(points, points), counts.astype(float))
    tree = linkage(np.repeat(points, counts, axis=0), "ward")
    for n_clusters in (2, 5, 12):
        ours = np.repeat(_cut(merges, n_clusters), counts)
        assert adjusted_rand_score(ours, cut_tree(tree, n_clusters)[:, 0]) == 1


def test_finds_clear_clusters_and_their_number_largest_first():
    model = sg.SelfOrganizingMap().fit(BLOBS)
    assert model.n_clusters_ == 3
    assert (model.labels_ == BLOB).all() and (model.predict(BLOBS) == BLOB).all()


def test_places_and_errors_are_those_of_the_nearest_units():
    model = sg.SelfOrganizingMap(shape=(4, 6)).fit(BLOBS)
    distances = cdist(scale(BLOBS), model.units_.reshape(24, 3))
    assert (model.transform(BLOBS) @ [6, 1] == distances.argmin(axis=1)).all()
    np.testing.assert_allclose(model.score_samples(BLOBS), -distances.min(axis=1))
    assert model.quantization_error_ == pytest.approx(distances.min(axis=1).mean())


def test_the_map_keeps_the_order_of_a_sheet():
    sheet = np.random.default_rng(0).random((1500, 2)) * [3, 2]
    places = sg.SelfOrganizingMap(scale="none").fit_transform(sheet)
    assert np.abs(np.corrcoef(places.T, sheet.T)[[1, 0], [2, 3]]).min() > 0.95


def test_rows_with_gaps_are_placed_by_their_other_cells():
    cells = np.column_stack([BLOBS, BLOBS])
    holed = np.where(np.random.default_rng(0).random(cells.shape) < 0.2, np.nan, cells)
    model = sg.SelfOrganizingMap(3).fit(holed)
    assert adjusted_rand_score(model.labels_, BLOB) > 0.97
    assert model.predict([[np.nan, np.nan, 12, *[np.nan] * 3]]) == 2


def test_describes_clusters_in_the_tables_own_words():
    table = pd.DataFrame(
        {"kind": ["cat"] * 30 + ["cow"] * 10, "kg": [3, 5] * 15 + [500] * 10, "legs": 4}
    )
    assert sg.SelfOrganizingMap(2).fit(table).describe().splitlines()[-3:] == [
        "Cluster 1: 10 rows (25%)",
        "  high kg: mean 500, against 128 overall",
        "  kind = cow: 100%, against 25% overall",
    ]


def test_a_units_cells_read_back_in_the_tables_terms():
    table = pd.DataFrame({"pair": list("abab"), "trio": list("xyzx"), "kg": [10, 20, 30, 40]})
    model = sg.SelfOrganizingMap(shape=(2, 2)).fit(table)
    places = tuple(model.transform(table).to_numpy(int).T)
    cells = [model._unit_cells(position)[places] for position in range(3)]
    np.testing.assert_allclose(cells, [[0, 1, 0, 1], [0, 1, 2, 0], [10, 20, 30, 40]], atol=0.01)


def test_threads_units_and_saving_change_nothing(tmp_path):
    X = mixed_table(9000)[0]
    model = sg.SelfOrganizingMap(4).fit(X)
    other = sg.SelfOrganizingMap(4, n_jobs=3).fit(X.assign(size=X["size"] * 2.0**30))
    np.testing.assert_array_equal(other.units_, model.units_)
    sg.save(model, tmp_path / "map.sg")
    np.testing.assert_array_equal(sg.load(tmp_path / "map.sg").predict(X), model.labels_)


def test_rows_of_no_weight_draw_no_unit():
    weights = BLOB < 2
    model = sg.SelfOrganizingMap(2).fit(BLOBS, sample_weight=weights)
    assert (model.labels_ == BLOB)[weights].all() and model.unit_sizes_.sum() == 250
    assert model.score(BLOBS[~weights]) < 5 * model.score(BLOBS[weights])


def test_too_few_distinct_rows_give_fewer_clusters_and_a_notice(caplog):
    assert sg.SelfOrganizingMap(3).fit([[0], [1]] * 10).n_clusters_ == 2
    assert "only 2 units" in caplog.text


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"shape": (100, 100)}, BLOBS, "at most 4,096 units"),
        ({"shape": (1, 2), "n_clusters": 3}, BLOBS, "2 units cannot hold 3 clusters"),
        ({"shape": 5}, BLOBS, "a pair of whole numbers"),
        ({"n_clusters": 5}, BLOBS[:3], "5 clusters need as many rows"),
        ({}, [["a"], ["a"]], "nothing to cluster"),
    ],
)
def test_impossible_maps_are_refused(options, X, message):
    with pytest.raises((sg.OptionError, sg.DataError), match=message):
        sg.SelfOrganizingMap(**options).fit(X)


@needs_shared
def test_three_clusters_of_penguins_are_their_species():
    table = sg.read_table(SHARED / "data" / "messy" / "penguins-raw.csv")
    labels = sg.SelfOrganizingMap(3).fit_predict(table.filter(regex=r"\((mm|g)\)"))
    assert adjusted_rand_score(table["Species"], labels) >= 0.75
