"""Evidently's default drift report, for ``benchmarks.monitoring``, in an environment of its own.

Of a folder's CSV files, the first is the reference. It prints a line of JSON for each other.
"""

import json
import os
import sys
from pathlib import Path

import pandas as pd


def main():
    os.environ["DO_NOT_TRACK"] = "1"
    from evidently import Report
    from evidently.presets import DataDriftPreset

    old, *others = map(pd.read_csv, sorted(Path(sys.argv[1]).glob("*.csv")))
    for new in others:
        counted, *columns = Report([DataDriftPreset()]).run(new, old).dict()["metrics"]
        drifts = {}
        for metric in columns:
            about, value = metric["config"], metric["value"]
            # It ranks nothing itself, so the column furthest past its threshold counts as first.
            past = value / about["threshold"]
            past = 1 / max(past, 1e-300) if "p_value" in about["method"] else past
            if past >= 1:
                drifts[about["column"]] = past
        alarm = counted["value"]["share"] >= counted["config"]["drift_share"]
        first = max(drifts, key=drifts.get, default=None)
        print(json.dumps({"alarm": bool(alarm), "any column": bool(drifts), "first": first}))


if __name__ == "__main__":
    main()
