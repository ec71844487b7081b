"""Predicting requests on a thread of their own, together if several are waiting."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from itertools import islice

from secondguess.runtime.errors import DataError, OptionError
from secondguess.workflows.serve.bodies import Options, Row, RowRequest, as_json
from secondguess.workflows.serve.limits import Refusal
from secondguess.workflows.serve.log import Log
from secondguess.workflows.serve.predictor import PredictedRow, Predictor

THREAD_NAME = "secondguess-serve"
# Thirty rows take a model hardly longer than one. Beyond this many, little more is saved.
BATCH_ROWS = 1000
_Queue = list[tuple[RowRequest, asyncio.Future[str]]]


class WatchedPredictor:
    """Tells a model that has stopped working from a bad request, by a row that worked before."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self.has_failed, self._has_crashed = predictor, False, False
        self._good_row: Row | None = None
        with suppress(Exception):  # Another library's model may refuse missing values.
            self.predict([dict.fromkeys(predictor.names)], Options())
        self.has_failed = self._has_crashed = False

    def predict(self, rows: list[Row], options: Options) -> list[PredictedRow]:
        try:
            predicted = self._predictor.predict(rows, options)
        except Exception as error:
            self.has_failed = True
            self._has_crashed |= not isinstance(error, Refusal | DataError | OptionError)
            raise
        if rows:
            self._good_row, self.has_failed, self._has_crashed = rows[0], False, False
        return predicted

    def check(self) -> None:
        works = not self._has_crashed
        if self._good_row is not None:
            works = False
            with suppress(Exception):
                works = bool(self.predict([self._good_row], Options()))
        if not works:
            raise Refusal("The model fails to predict.", HTTPStatus.SERVICE_UNAVAILABLE)


class Lane:
    """Requests in their order. None waits for others to join it."""

    def __init__(self, predictor: WatchedPredictor, log: Log | None, batch_rows: int) -> None:
        self._predictor, self._log, self._batch_rows = predictor, log, batch_rows
        self._thread = ThreadPoolExecutor(1, THREAD_NAME)
        self._waiting: _Queue = []
        self._task: asyncio.Task[None] | None = None

    async def reply(self, request: RowRequest) -> str:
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

    def _outcomes(self, requests: tuple[RowRequest, ...]) -> list[str | Exception]:
        """If the batch fails, each request is tried alone, and gets its own reply or error."""
        try:
            return list(self._replies(requests))
        except Exception as error:
            if len(requests) == 1:
                return [error]
        return [self._outcomes((request,))[0] for request in requests]

    def _replies(self, requests: tuple[RowRequest, ...]) -> list[str]:
        options = requests[0].options
        predicted = self._predictor.predict([row for x in requests for row in x.rows], options)
        each = (row.output for row in predicted)
        replies = [as_json(x.reply(list(islice(each, len(x.rows))))) for x in requests]
        if self._log:
            self._log.write(predicted)
        return replies
