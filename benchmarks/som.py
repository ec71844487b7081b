"""The self-organising map beside MiniSom at the same size, and its clusters of penguins.

    python -m benchmarks.som

Both maps get standardised columns. MiniSom trains on random rows from its principal-component
start: at its default radius, and at the wide one that a large map needs to unfold. Our time
includes encoding the table, grouping the units and describing the clusters.
"""

import numpy as np
import pandas as pd
from minisom import MiniSom
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import secondguess as sg
from benchmarks.tables import table_file, uci_table
from benchmarks.timing import cpu_timed

SIDES = {"iris": [8], "segment": [10, 15], "letter": [10, 20]}
MINISOM_EPOCHS = 10


def errors(cells, units):
    """Quantisation error, and the share of rows whose two nearest units are not neighbours."""
    distances = cdist(cells, units.reshape(-1, units.shape[2]))
    places = np.unravel_index(np.argpartition(distances, 1)[:, :2], units.shape[:2])
    apart = np.abs(np.diff(places)).max(axis=0) > 1
    return {"quantisation": distances.min(axis=1).mean(), "topographic": apart.mean()}


def ours(cells, side):
    model = sg.SelfOrganizingMap(shape=(side, side))
    seconds, _ = cpu_timed(lambda: model.fit(cells), 5)
    return {"model": "secondguess", **errors(cells, model.units_), "cpu_seconds": seconds}


def minisom(cells, side, sigma):
    def fit():
        peer = MiniSom(side, side, cells.shape[1], sigma=sigma, random_seed=0)
        peer.pca_weights_init(cells)
        peer.train_random(cells, MINISOM_EPOCHS * len(cells))
        return peer.get_weights()

    seconds, units = cpu_timed(fit, 5 if len(cells) < 1000 else 1)
    return {"model": f"MiniSom, sigma {sigma:g}", **errors(cells, units), "cpu_seconds": seconds}


def penguins():
    table = sg.read_table(table_file("messy/penguins-raw.csv"))
    labels = sg.SelfOrganizingMap(3).fit_predict(table.filter(regex=r"\((mm|g)\)"))
    return adjusted_rand_score(table["Species"], labels)


def main():
    rows = []
    with threadpool_limits(1):
        for name, sides in SIDES.items():
            cells = scale(uci_table(name)[0].to_numpy(float))
            for side in sides:
                found = [ours(cells, side), *(minisom(cells, side, s) for s in (1, side / 4))]
                rows += [{"table": name, "size": f"{side}×{side}", **row} for row in found]
    print(pd.DataFrame(rows).round(4).to_string(index=False))
    print(f"\nPenguins: an adjusted Rand index of {penguins():.3f} with the species.")


if __name__ == "__main__":
    main()
