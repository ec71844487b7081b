"""featuretools' features for one case of ``related.py``, in an environment of its own.

    PYTHON benchmarks/related_peer.py FOLDER OUTPUT.parquet

It has its default primitives and depth, and each row's time as its cutoff, which is excluded. It
links only parents to children, so each key of a one-to-many link gets a table of its own.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import featuretools as ft
import pandas as pd


def add_links(entities, folder, parent, parent_frame, links):
    for name, link in links.items():
        frame, key = pd.read_csv(folder / f"{link['table']}.csv.gz"), link["on"]
        if "time" in link:
            frame[link["time"]] = pd.to_datetime(frame[link["time"]])
        if frame[key].is_unique:
            entities.add_dataframe(frame.copy(), name, index=key)
            entities.add_relationship(name, key, parent, key)
        else:
            options = {"index": f"{name} row", "make_index": True, "time_index": link.get("time")}
            entities.add_dataframe(frame.copy(), name, **options)
            holder = f"{key}s"
            if holder not in entities.dataframe_dict:
                keys = pd.concat([parent_frame[key], frame[key]]).drop_duplicates().to_frame()
                entities.add_dataframe(keys, holder, index=key)
                entities.add_relationship(holder, key, parent, key)
            entities.add_relationship(holder, key, name, key)
        add_links(entities, folder, name, frame, link.get("related", {}))


def build(folder):
    links = json.loads((folder / "links.json").read_text())
    rows, when = pd.read_csv(folder / "rows.csv.gz"), links.get("time")
    keys = rows[list({link["on"]: 0 for link in links["related"].values()})]
    entities = ft.EntitySet().add_dataframe(keys.assign(row=rows.index), "rows", index="row")
    add_links(entities, folder, "rows", rows, links["related"])
    cutoffs = when and pd.DataFrame({"row": rows.index, "time": pd.to_datetime(rows[when])})
    features, _ = ft.dfs(
        entityset=entities,
        target_dataframe_name="rows",
        cutoff_time=cutoffs,
        include_cutoff_time=False,
        # Only the related tables are summarised, since the test rows' own number is no feature.
        drop_contains=["(rows"],
    )
    return features.sort_index().drop(columns=list(keys), errors="ignore").reset_index(drop=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    start = time.process_time()
    found = build(Path(sys.argv[1]))
    seconds = time.process_time() - start
    found = found.astype(dict.fromkeys(found.select_dtypes(["category", "object"]), "string"))
    found.attrs["seconds"] = seconds
    found.to_parquet(sys.argv[2])
