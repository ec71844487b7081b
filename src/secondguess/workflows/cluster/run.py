"""Clustering a table as it comes, what came of it, and its report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from secondguess.io.datasets import Input, Names, ReadOptions
from secondguess.io.outputs import FilePath, unused_name
from secondguess.io.writing import write_table
from secondguess.learners.som.clustering import NO_TRAIT
from secondguess.learners.som.estimator import SelfOrganizingMap
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.numbers import in_words
from secondguess.report.plots.som import borders_picture, map_picture
from secondguess.report.result import Result
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice
from secondguess.table.encoding import as_pandas
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.workflows.options import check_table_output


@dataclass(frozen=True, eq=False, repr=False)
class Clustering(Result):
    """What ``cluster`` found.

    Attributes
    ----------
    model : SelfOrganizingMap
        Its ``labels_`` give each row's cluster.
    """

    model: SelfOrganizingMap
    _X: pd.DataFrame
    # A column that the map never saw, to compare the clusters with.
    _known: pd.Series | None

    def to_frame(self) -> pd.DataFrame:
        """Each row, from 1, with its cluster, its place on the map and its distance from there."""
        places = self.model.transform(self._X).astype(int).reset_index(drop=True)
        rows = pd.DataFrame({"row": np.arange(len(self._X)) + 1, "cluster": self.model.labels_})
        return rows.join(places).assign(distance=np.abs(self.model.score_samples(self._X)))

    def _crossed(self) -> pd.DataFrame:
        """How many rows of each known value (down) are in each cluster (across)."""
        assert self._known is not None
        return pd.crosstab(self._known.to_numpy(dtype=object), self.model.labels_)

    def _agreement(self) -> float:
        """The adjusted Rand index with the known column, over the rows that have a value."""
        assert self._known is not None
        codes = pd.factorize(self._known)[0]
        return float(adjusted_rand_score(codes[codes >= 0], self.model.labels_[codes >= 0]))

    def _document(self) -> Document:
        return clustering_document(self).of_version(self.model.version_)


SHOWN_ROWS = 10
SHOWN_VALUES = 20
MOST_CROSSED_CLUSTERS = 15


def clustering_document(clustering: Clustering) -> Document:
    model, records = clustering.model, clustering.to_frame()
    sizes = records["cluster"].value_counts().sort_index().tolist()
    evidence: list[Part] = [map_picture(model), borders_picture(model), *_clusters(model, sizes)]
    height, width = model.unit_labels_.shape
    finding = f"The {counted(len(records), 'row')} fall into {_sizes(sizes)}."
    notes = [
        f"A self-organising map of {height} × {width} units was fitted to "
        f"{listing(model.schema_.names)}. A row's distance from its unit is "
        f"{model.quantization_error_:.3g} on average, in scaled columns; a far row is unusual."
    ]
    if isinstance(model.n_clusters, str):
        notes.append(
            "The number of clusters was chosen by silhouette. Set another with --clusters."
        )
    facts = {
        "clusters": [
            {"cluster": cluster, "rows": size, "traits": traits}
            for cluster, (size, traits) in enumerate(zip(sizes, model.traits_, strict=True))
        ],
        "quantization_error": model.quantization_error_,
    }
    if clustering._known is not None:
        name, facts["adjusted_rand_index"] = str(clustering._known.name), clustering._agreement()
        finding += f" Their agreement with {name} is {facts['adjusted_rand_index']:z.2f}."
        notes.append(
            f"The map did not see {name}. Agreement is the adjusted Rand index: 1 for the same "
            "groups, and 0 for chance."
        )
        if len(sizes) <= MOST_CROSSED_CLUSTERS:
            evidence.append(_crossed(name, clustering._crossed()))
    return Document(finding, [*evidence, _rows(records)], notes, records, facts)


def _sizes(sizes: list[int]) -> str:
    clusters = counted(len(sizes), "cluster")
    if len(sizes) == 1:
        return clusters
    if len(sizes) > 6:
        return f"{clusters}, of {min(sizes):,} to {max(sizes):,} rows"
    return f"{clusters}, of {in_words([f'{size:,}' for size in sizes])} rows"


def _clusters(model: SelfOrganizingMap, sizes: list[int]) -> list[Grid]:
    return [
        Grid(
            ["what sets it apart"],
            [[Cell(trait)] for trait in traits or [NO_TRAIT]],
            f"Cluster {cluster}: {counted(size, 'row')} ({size / sum(sizes):.0%})",
        )
        for cluster, (size, traits) in enumerate(zip(sizes, model.traits_, strict=True))
    ]


def _crossed(name: str, counts: pd.DataFrame) -> Grid:
    shown = counts.loc[counts.sum(axis=1).nlargest(SHOWN_VALUES).index]
    rows = [
        [Cell(str(value)), *(Cell(f"{count:,}", "plain" if count else "faint") for count in row)]
        for value, row in shown.iterrows()
    ]
    cut = f": the commonest {len(shown)} of {len(counts):,} values" * (len(shown) < len(counts))
    return Grid([name, *map(str, counts.columns)], rows, f"{name} by cluster{cut}")


def _rows(records: pd.DataFrame) -> Grid:
    rows = [
        [*(Cell(f"{count:.0f}") for count in counts), Cell(f"{distance:.2f}")]
        for *counts, distance in records[:SHOWN_ROWS].to_numpy()
    ]
    title = "Rows"
    if len(rows) < len(records):
        title = f"The first {len(rows)} rows (--format csv or --output gives all)"
    return Grid([name.replace("_", " ") for name in records.columns], rows, title, n_labels=0)


def cluster(
    X: Any,
    y: Any = None,
    *,
    clusters: int | None = None,
    shape: tuple[int, int] | None = None,
    drop: Names = None,
    output: FilePath | None = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
    **reading: Unpack[ReadOptions],
) -> Clustering:
    """Group similar rows on a self-organising map, and describe the groups.

    Parameters
    ----------
    X, drop, random_state, n_jobs, reading
        As for ``train``. Identifiers and constant columns are left out.
    y : column name or array, optional
        Known groups, to hide from the map and compare the clusters with.
    clusters : int, optional
        How many. By default, the clearest number from 2 to 8.
    shape : (int, int), optional
        The map's rows and columns. By default, by the table's size.
    output : path, optional
        Write the table here, with each row's cluster.
    """
    model = SelfOrganizingMap(
        "auto" if clusters is None else clusters,
        shape=shape or "auto",
        random_state=random_state,
        n_jobs=n_jobs,
    )
    model._check_options()
    check_table_output("--output", output, X, query=reading.get("query"))
    data = Input(X, y, reading, drop).read(needs_target=False)
    table = as_pandas(data.X)
    if not table.shape[1]:
        raise OptionError("No column is left to cluster by. Drop fewer.")
    known = data.y if data.y is None else pd.Series(data.y, name=getattr(data.y, "name", "y"))
    if known is not None and len(known) != len(table):
        raise DataError(f"X has {counted(len(table), 'row')}, but y has {len(known):,}.")
    preparer = TablePreparer().fit(table)
    used = table.iloc[:, preparer._used_positions()]
    for name, decision in preparer._decisions().items():
        if name not in used:
            notice(decision)
    model.fit(used, sample_weight=data.weights)
    if output is not None:
        frame = as_pandas(data.frame)
        name = unused_name("cluster", frame)
        write_table(frame.assign(**{name: model.labels_}), output)
        notice(f"The table is in {output}, with a last column named {name!r}.")
    return Clustering(model, used, known)
