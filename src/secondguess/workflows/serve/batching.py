"""Answering requests on a thread of their own, together if several are waiting."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from secondguess.workflows.serve.bodies import Question, as_json
from secondguess.workflows.serve.log import Log
from secondguess.workflows.serve.predictor import Predictor

THREAD_NAME = "secondguess-serve"
# Thirty rows take a model hardly longer than one. Beyond this many, little more is saved.
BATCH_ROWS = 1000


class Lane:
    """Requests in their order. None waits for others to join it."""

    def __init__(self, predictor: Predictor, log: Log | None, batch_rows: int) -> None:
        self._predictor, self._log, self._batch_rows = predictor, log, batch_rows
        self._thread = ThreadPoolExecutor(1, THREAD_NAME)
        self._waiting: list[tuple[Question, asyncio.Future[str]]] = []
        self._task: asyncio.Task[None] | None = None

    async def reply(self, question: Question) -> str:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((question, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
        return await future

    def close(self) -> None:
        self._thread.shutdown()

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            questions, futures = zip(*self._next_batch(), strict=True)
            replies = await loop.run_in_executor(self._thread, self._outcomes, questions)
            for future, reply in zip(futures, replies, strict=True):
                if future.cancelled():
                    continue
                if isinstance(reply, Exception):
                    future.set_exception(reply)
                else:
                    future.set_result(reply)

    def _next_batch(self) -> list[tuple[Question, asyncio.Future[str]]]:
        """The first request, and those with its options that fit beside it."""
        first, *others = self._waiting
        batch, self._waiting, n_rows = [first], [], len(first[0].rows)
        for question, future in others:
            n_with_it = n_rows + len(question.rows)
            if question.options == first[0].options and n_with_it <= self._batch_rows:
                batch.append((question, future))
                n_rows = n_with_it
            else:
                self._waiting.append((question, future))
        return batch

    def _outcomes(self, questions: tuple[Question, ...]) -> list[str | Exception]:
        """If the batch fails, each request is tried alone, and gets its own answer or error."""
        try:
            return list(self._replies(questions))
        except Exception as error:
            if len(questions) == 1:
                return [error]
        return [self._outcomes((question,))[0] for question in questions]

    def _replies(self, questions: tuple[Question, ...]) -> list[str]:
        options = questions[0].options
        answered = self._predictor.answer([row for x in questions for row in x.rows], options)
        each = (row.answer for row in answered)
        replies = [as_json(x.reply(list(islice(each, len(x.rows))))) for x in questions]
        if self._log:
            self._log.write(answered)
        return replies
