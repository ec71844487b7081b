"""The routes. Bodies are read here, and never by FastAPI, so that each limit comes first."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from secondguess.runtime.errors import DataError, OptionError
from secondguess.runtime.python_names import without_python_hint
from secondguess.workflows.serve.batching import BATCH_ROWS, THREAD_NAME, Lane
from secondguess.workflows.serve.bodies import Options, as_json, read_question
from secondguess.workflows.serve.limits import BODIES_HELD, BODY_SECONDS, Limits, Refusal
from secondguess.workflows.serve.log import Log
from secondguess.workflows.serve.openapi import openapi_schema
from secondguess.workflows.serve.predictor import Predictor

_JSON = re.compile(r"\s*application/([\w.-]+\+)?json\s*(;.*)?", re.IGNORECASE)
_OPTION_AS_FLAG = re.compile(rf"--(?={'|'.join(Options._fields)})")
# A larger body is parsed on a thread, so that other requests need not wait for it.
_SMALL_BODY = 2**15
_LONGEST_MESSAGE = 1000


class Service:
    """Reasons and long lists go in a lane of their own, so that they hold up no single row."""

    def __init__(self, predictor: Predictor, log: Log | None, limits: Limits) -> None:
        self._limits, self._bytes_held = limits, 0
        self._quick, self._slow = Lane(predictor, log, BATCH_ROWS), Lane(predictor, log, 0)
        self._parser = ThreadPoolExecutor(1, THREAD_NAME)
        # FastAPI's pages of documentation would load their scripts from other hosts.
        self.app = FastAPI(docs_url=None, redoc_url=None)
        for status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
            self.app.exception_handler(status)(_no_such_route)
        self.app.openapi = lambda: openapi_schema(predictor, limits)  # type: ignore[method-assign]
        self.app.add_route("/predict", self._predict, ["POST"])
        self.app.add_route("/health", self._health, ["GET"])

    def close(self) -> None:
        self._parser.shutdown()
        self._quick.close()
        self._slow.close()

    async def _health(self, request: Request) -> Response:
        return _response(as_json({"status": "ok"}))

    async def _predict(self, request: Request) -> Response:
        body = bytearray()
        try:
            await self._receive(request, body)
            return _response(await self._reply(body, request.query_params.multi_items()))
        except Refusal as refusal:
            return _response(as_json(refusal.content()), refusal.status)
        except (OptionError, DataError) as error:
            message = _OPTION_AS_FLAG.sub("", without_python_hint(str(error)))[:_LONGEST_MESSAGE]
            return _response(as_json({"detail": message}), HTTPStatus.UNPROCESSABLE_ENTITY)
        finally:
            self._bytes_held -= len(body)

    async def _receive(self, request: Request, body: bytearray) -> None:
        headers = request.headers
        is_plain = headers.get("content-encoding", "identity").lower() == "identity"
        if not (is_plain and _JSON.fullmatch(headers.get("content-type", "application/json"))):
            raise Refusal(
                "Send JSON, uncompressed, with the header 'Content-Type: application/json'.",
                HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
            )
        self._check_size(float(headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    self._check_size(len(body) + len(chunk))
                    if self._bytes_held + len(chunk) > BODIES_HELD * self._limits.body_bytes:
                        message = "The server holds as many requests as it can. Try again soon."
                        raise Refusal(message, HTTPStatus.TOO_MANY_REQUESTS)
                    self._bytes_held += len(chunk)
                    body += chunk
        except (TimeoutError, ClientDisconnect):
            raise Refusal(
                f"The body did not arrive within {BODY_SECONDS} seconds. Send it again.",
                HTTPStatus.REQUEST_TIMEOUT,
            ) from None

    def _check_size(self, n_bytes: float) -> None:
        if n_bytes > self._limits.body_bytes:
            raise Refusal(
                f"The body is over {self._limits.body_bytes:,} bytes, which is the limit. Send the "
                "rows in parts, or start the server with a higher --max-megabytes.",
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            )

    async def _reply(self, body: bytearray, query: list[tuple[str, str]]) -> str:
        if len(body) <= _SMALL_BODY:
            question = read_question(body, query, self._limits)
        else:
            question = await asyncio.get_running_loop().run_in_executor(
                self._parser, read_question, body, query, self._limits
            )
        is_slow = question.options.reasons or len(question.rows) > BATCH_ROWS
        return await (self._slow if is_slow else self._quick).reply(question)


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    """The first thing that someone sees who opens the address in a browser."""
    detail = f"{error.detail}. The routes are POST /predict, GET /health and GET /openapi.json."
    response = _response(as_json({"detail": detail}), error.status_code)
    response.headers.update(error.headers or {})
    return response


def _response(content: str, status: int = HTTPStatus.OK) -> Response:
    return Response(content, int(status), media_type="application/json")
