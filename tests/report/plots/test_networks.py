import numpy as np
import pytest
from matplotlib.figure import Figure
from support import mixed_table

import secondguess as sg
from secondguess import plots
from secondguess.report.plots.som import neighbour_distances

X = mixed_table(100)[0]


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_map_has_a_disc_for_each_units_rows(ax):
    model = sg.SelfOrganizingMap(3, shape=(4, 5)).fit(X)
    assert plots.som_map(model, ax=ax) is ax
    areas = ax.collections[-1].get_widths() ** 2
    np.testing.assert_allclose(100 * areas / areas.sum(), model.unit_sizes_.ravel())
    assert len(ax.get_legend().get_texts()) == 3


def test_a_column_is_drawn_in_its_own_units_or_words(ax):
    model = sg.SelfOrganizingMap().fit(X)
    sizes = plots.som_map(model, "size", ax=ax).collections[0].get_array()
    assert X["size"].min() - 0.01 <= sizes.min() < 7 < 13 < sizes.max() <= X["size"].max() + 0.01
    legend = plots.som_map(model, "grade", ax=Figure().subplots()).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["low", "high"]


def test_neighbour_distances_on_a_worked_example():
    units = np.array([[0.0, 1], [3, 7]])[..., None]
    assert neighbour_distances(units).tolist() == [[2, 3.5], [3.5, 5]]


def test_the_forecast_line_starts_at_the_last_known_value(ax):
    series = np.sin(np.arange(60.0))
    model = sg.RecurrentRegressor(max_iter=1).fit_series(series, horizon=4)
    past, future = plots.forecast(model, series, ax=ax).lines
    np.testing.assert_array_equal(past.get_ydata(), series)
    np.testing.assert_array_equal(future.get_ydata(), [series[-1], *model.forecast()])


@pytest.mark.parametrize("plot", [plots.forecast, plots.som_map])
def test_another_model_is_refused(plot):
    with pytest.raises(sg.OptionError, match="needs a"):
        plot(sg.NaiveBayesClassifier().fit(*mixed_table(30)))
