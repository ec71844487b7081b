"""The MLP on adult and letter, beside scikit-learn's network and PyTorch, on one thread.

    python -m benchmarks.networks fits epochs

"fits" times whole fits at the defaults. "epochs" times the same layers, batch size and optimiser.
The peers get scaled and one-hot columns, and preparing those is not counted against them.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn import neural_network
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import secondguess as sg
from benchmarks.scoring import score
from benchmarks.tables import hold_out, large_table, uci_table
from benchmarks.timing import cpu_timed

EPOCHS = 5
# Hidden layers and a batch size.
SHAPES = [((64, 64), 256), ((100,), 32), ((256, 256), 256)]


def split(name):
    return hold_out(*(large_table(name) if name == "adult" else uci_table(name)))


def as_matrices(X, X_test):
    coder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return coder.fit_transform(X).astype(np.float32), coder.transform(X_test).astype(np.float32)


def fits(name):
    X, y, X_test, y_test = split(name)
    matrix, test_matrix = as_matrices(X, X_test)
    for text in ["mlp", "mlp(max_iter=6)"]:
        yield {"model": text, **score(sg.make_model(text), X, y, X_test, y_test)}
    codes, test_codes = y.cat.codes.to_numpy(), y_test.cat.codes.to_numpy()
    for label, stops in [("scikit-learn", False), ("scikit-learn, early stopping", True)]:
        peer = neural_network.MLPClassifier(early_stopping=stops, random_state=0)
        yield {"model": label, **score(peer, matrix, codes, test_matrix, test_codes)}


def torch_epochs(matrix, codes, hidden, batch_size):
    """As lean as eager PyTorch gets: tensors in memory, no DataLoader, and the fused optimiser."""
    import torch

    torch.set_num_threads(1)
    inputs, targets = torch.tensor(matrix), torch.tensor(codes, dtype=torch.long)
    sizes, layers = [matrix.shape[1], *hidden], []
    for n_inputs, n_units in zip(sizes, hidden, strict=False):
        layers += [torch.nn.Linear(n_inputs, n_units), torch.nn.ReLU()]
    network = torch.nn.Sequential(*layers, torch.nn.Linear(sizes[-1], int(codes.max()) + 1))
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)

    def run():
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(inputs)).split(batch_size):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(network(inputs[rows]), targets[rows]).backward()
                optimizer.step()

    return run


def epochs(name):
    X, y, X_test, _ = split(name)
    matrix, codes = as_matrices(X, X_test)[0], y.cat.codes.to_numpy()
    for hidden, batch_size in SHAPES:
        plain = {"n_networks": 1, "n_bins": 0, "dropout": 0, "early_stopping": False}
        model = sg.MLPClassifier(
            hidden_layer_sizes=hidden, batch_size=batch_size, max_iter=EPOCHS, **plain
        )
        # Ours includes encoding the table.
        runs = [lambda m=model: m.fit(X, y), torch_epochs(matrix, codes, hidden, batch_size)]
        ours, theirs = (1000 * cpu_timed(run, 3)[0] / EPOCHS for run in runs)
        shape = {"layers": hidden, "batch": batch_size}
        yield shape | {"mlp_ms": ours, "torch_ms": theirs, "ratio": ours / theirs}


def main():
    parts = {"fits": fits, "epochs": epochs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    warnings.simplefilter("ignore", ConvergenceWarning)
    sg.MLPClassifier().fit(*uci_table("hepatitis")).predict(uci_table("hepatitis")[0])
    for part in parser.parse_args().parts:
        with threadpool_limits(1):
            rows = [{"table": n, **row} for n in ["adult", "letter"] for row in parts[part](n)]
        print(pd.DataFrame(rows).round(3).to_string(index=False), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
