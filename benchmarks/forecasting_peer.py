"""statsforecast's AutoETS and AutoTheta, in an environment of their own: they need pandas 2.

    python benchmarks/forecasting_peer.py SERIES.npz FORECASTS.npz

``benchmarks.forecasting`` writes the first file, and reads the second.
"""

import sys
import time

import numpy as np
from statsforecast.models import AutoETS, AutoTheta


def main():
    given = np.load(sys.argv[1])
    series = np.split(given["values"], np.cumsum(given["lengths"])[:-1])
    horizon, season = int(given["horizon"]), int(given["season"])
    found = {}
    for model in (AutoETS(season), AutoTheta(season)):
        model.forecast(series[0], horizon)  # Whatever it loads or compiles is not timed.
        means, seconds = [], []
        for values in series:
            start = time.process_time()
            means.append(model.forecast(values, horizon)["mean"])
            seconds.append(time.process_time() - start)
        found |= {model.alias: means, f"{model.alias} seconds": seconds}
    np.savez(sys.argv[2], **found)


if __name__ == "__main__":
    main()
