"""What ``GET /metrics`` gives Prometheus. No label takes its value from a request."""

from collections import Counter as Tally
from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder

from secondguess.workflows.serve.bodies import as_json
from secondguess.workflows.serve.predictor import PredictedRow, Predictor
from secondguess.workflows.serve.reloading import LiveModel

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
# Classes beyond the first so many that are predicted share one label.
MOST_CLASSES, _OTHER = 50, "(other)"


class Metrics:
    """With a registry of its own, since a process may run several servers."""

    def __init__(self, models: Sequence[LiveModel]) -> None:
        self._models, self._registry = models, CollectorRegistry()
        self._classes, self._total = set[str](), 0.0

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"secondguess_{name}", text, labels, registry=self._registry)

        self._requests = counter("requests", "Requests to /predict.", "status")
        self._rows = counter("rows", "Rows that were predicted.")
        self._predictions = counter("predictions", "Rows that were given each class.", "class")
        self._shadow = counter("shadow_rows", "How the shadow's predictions compare.", "outcome")
        self._seconds = Histogram(
            "secondguess_request_seconds",
            "From a request's headers to its response.",
            buckets=_SECONDS,
            registry=self._registry,
        )
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def count_request(self, status: int, seconds: float) -> None:
        self._requests.labels(status).inc()
        self._seconds.observe(seconds)

    def count_rows(self, predictor: Predictor, rows: list[PredictedRow]) -> None:
        self._rows.inc(len(rows))
        predictions = [row.output["prediction"] for row in rows]
        if predictor.model._is_numeric:
            self._total += sum(predictions)
            return
        for prediction, n_rows in Tally(predictions).items():
            label = prediction if isinstance(prediction, str) else as_json(prediction).strip('"')
            if len(self._classes) < MOST_CLASSES:
                self._classes.add(label)
            self._predictions.labels(label if label in self._classes else _OTHER).inc(n_rows)

    def count_shadow(self, outcome: str, n_rows: int) -> None:
        self._shadow.labels(outcome).inc(n_rows)

    def collect(self) -> Iterator[Metric]:
        """What is read when it is asked for, so that past versions leave no series behind."""
        info = GaugeMetricFamily(
            "secondguess_model_info", "The version in use.", labels=["role", "version"]
        )
        refusing = GaugeMetricFamily(
            "secondguess_file_refused", "1 while the file is not the model in use.", labels=["role"]
        )
        files = CounterMetricFamily(
            "secondguess_replacements", "Changes to the model's file.", labels=["role", "outcome"]
        )
        for model in self._models:
            info.add_metric([model.role, model.current.version], 1)
            refusing.add_metric([model.role], model.is_refusing)
            files.add_metric([model.role, "loaded"], model.n_replaced)
            files.add_metric([model.role, "refused"], model.n_refused)
        yield from (info, refusing, files)
        if self._models[0].current.predictor.model._is_numeric:  # A gauge, as it may fall.
            yield GaugeMetricFamily("secondguess_predicted", "The sum of predictions.", self._total)

    def exposition(self, accepted: str) -> tuple[bytes, str]:
        """The body and its type, in a format that the header Accept allows."""
        encode, content_type = choose_encoder(accepted)
        return encode(self._registry), content_type
