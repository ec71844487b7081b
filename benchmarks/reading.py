"""Reading speed beside liac-arff's and pandas', on real tables repeated to a million rows.

    python -m benchmarks.reading [--rows 1000000] [--tables adult,weather] [--formats csv]

Times are CPU seconds over all threads, the quickest of a few runs. A ratio is the peer's time over
ours. "continuous" is ten columns of random numbers with all their digits, so no cell repeats.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import secondguess as sg
from benchmarks.tables import large_table
from benchmarks.timing import cpu_timed


def table_of(name: str, n_rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    if name == "continuous":
        table = pd.DataFrame(random.normal(size=(n_rows, 10))).add_prefix("x")
        return table.assign(y=pd.Categorical(random.choice(["no", "yes"], n_rows)))
    table = pd.concat(large_table(name), axis=1)
    return table.take(random.integers(len(table), size=n_rows))


def arff_header(table: pd.DataFrame) -> str:
    """For a table whose categories need no quotes."""
    kinds = [
        "{" + ",".join(column.cat.categories) + "}" if column.dtype == "category" else "numeric"
        for _, column in table.items()
    ]
    attributes = (f"@attribute {name} {kind}\n" for name, kind in zip(table, kinds, strict=True))
    return f"@relation table\n{''.join(attributes)}@data\n"


def read_with_liac(path: Path) -> object:
    import arff  # Only needed for ARFF.

    with path.open() as file:
        return arff.load(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--tables", default="adult,weather,continuous")
    parser.add_argument("--formats", default="arff,csv")
    arguments = parser.parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        csv, attributed = Path(folder, "table.csv"), Path(folder, "table.arff")
        for name in arguments.tables.split(","):
            table = table_of(name, arguments.rows)
            rows = table.to_csv(index=False, header=False, na_rep="?")
            attributed.write_text(arff_header(table) + rows)
            csv.write_text(",".join(table) + "\n" + rows.replace("?", ""))
            for path, peer, repeats in [(attributed, read_with_liac, 1), (csv, pd.read_csv, 3)]:
                if path.suffix[1:] not in arguments.formats.split(","):
                    continue
                ours, frame = cpu_timed(lambda p=path: sg.read_table(p), 3)
                assert frame.shape == table.shape
                theirs = cpu_timed(lambda p=path, read=peer: read(p), repeats)[0]
                results[path.suffix, name] = {"ours": ours, "peer": theirs, "ratio": theirs / ours}
    print(pd.DataFrame(results).T.sort_index().round(2).to_string())


if __name__ == "__main__":
    main()
