"""Predicting requests on a thread of their own, together if several are waiting."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from secondguess.workflows.serve.bodies import RowRequest, as_json
from secondguess.workflows.serve.limits import THREAD_NAME
from secondguess.workflows.serve.log import Log
from secondguess.workflows.serve.metrics import Metrics
from secondguess.workflows.serve.predictor import PredictedRow, Predictor
from secondguess.workflows.serve.reloading import LiveModel
from secondguess.workflows.serve.shadow import Shadow


class Reply(NamedTuple):
    body: str
    version: str


_Queue = list[tuple[RowRequest, asyncio.Future[Reply]]]


class Records(NamedTuple):
    """Where predictions go, besides to the client."""

    metrics: Metrics
    log: Log | None
    shadow: Shadow | None

    def add(
        self, predictor: Predictor, requests: tuple[RowRequest, ...], predicted: list[PredictedRow]
    ) -> None:
        keys = self.shadow.keys_for(len(predicted)) if self.shadow else None
        n_bytes = self.log.write(predictor, predicted, keys) if self.log else 0
        self.metrics.count_rows(predictor, predicted)
        if self.shadow and keys:
            start = 0
            for rows in (request.rows for request in requests if request.rows):
                part = slice(start, start := start + len(rows))
                told = [row.output["prediction"] for row in predicted[part]]
                self.shadow.add(rows, keys[part], told, n_bytes * len(rows) // len(keys))


class Lane:
    """Requests in their order. None waits for others to join it."""

    def __init__(self, model: LiveModel, records: Records, batch_rows: int) -> None:
        self._model, self._records, self._batch_rows = model, records, batch_rows
        self._thread = ThreadPoolExecutor(1, THREAD_NAME)
        self._waiting: _Queue = []
        self._task: asyncio.Task[None] | None = None

    async def reply(self, request: RowRequest) -> Reply:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((request, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
        return await future

    def close(self) -> None:
        self._thread.shutdown()

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        # A request is cancelled when its client leaves.
        while waiting := [pair for pair in self._waiting if not pair[1].cancelled()]:
            requests, futures = zip(*self._next_batch(waiting), strict=True)
            replies = await loop.run_in_executor(self._thread, self._outcomes, requests)
            for future, reply in zip(futures, replies, strict=True):
                if future.cancelled():
                    continue
                if isinstance(reply, Exception):
                    future.set_exception(reply)
                else:
                    future.set_result(reply)
        self._waiting = []

    def _next_batch(self, waiting: _Queue) -> _Queue:
        """The first request, and those with its options that fit beside it."""
        first, *others = waiting
        batch, self._waiting, n_rows = [first], [], len(first[0].rows)
        for request, future in others:
            n_with_it = n_rows + len(request.rows)
            if request.options == first[0].options and n_with_it <= self._batch_rows:
                batch.append((request, future))
                n_rows = n_with_it
            else:
                self._waiting.append((request, future))
        return batch

    def _outcomes(self, requests: tuple[RowRequest, ...]) -> list[Reply | Exception]:
        """If the batch fails, each request is tried alone, and gets its own reply or error."""
        try:
            return list(self._replies(requests))
        except Exception as error:
            if len(requests) == 1:
                return [error]
        return [self._outcomes((request,))[0] for request in requests]

    def _replies(self, requests: tuple[RowRequest, ...]) -> list[Reply]:
        # Read once, so that the reply and the log name the version that predicted.
        model, options = self._model.current, requests[0].options
        predicted = model.predict([row for x in requests for row in x.rows], options)
        each = (row.output for row in predicted)
        replies = [as_json(x.reply(list(islice(each, len(x.rows))))) for x in requests]
        self._records.add(model.predictor, requests, predicted)
        return [Reply(body, model.version) for body in replies]
