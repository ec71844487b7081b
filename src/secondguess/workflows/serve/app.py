"""The routes. Bodies are read here, so that each limit is kept."""

import asyncio
import re
import time
import traceback
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from http import HTTPStatus
from typing import cast

from fastapi import FastAPI, Request, Response
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from secondguess.runtime.errors import DataError, OptionError, without_python_hint
from secondguess.workflows.serve.access import Access
from secondguess.workflows.serve.batching import Lane, Records, Reply
from secondguess.workflows.serve.bodies import Options, as_json, read_request
from secondguess.workflows.serve.limits import (
    BATCH_ROWS,
    BODIES_HELD,
    BODY_SECONDS,
    THREAD_NAME,
    Limits,
    Refusal,
    tell_operator,
)
from secondguess.workflows.serve.log import Log
from secondguess.workflows.serve.metrics import Metrics
from secondguess.workflows.serve.openapi import VERSION_HEADER, openapi_schema
from secondguess.workflows.serve.reloading import LiveModel
from secondguess.workflows.serve.shadow import Shadow

_JSON = re.compile(r"\s*application/([\w.-]+\+)?json\s*(;.*)?", re.IGNORECASE)
_OPTION_AS_FLAG = re.compile(rf"--(?={'|'.join(Options._fields)})")
# A larger body is parsed on a thread, so that other requests need not wait for it.
_SMALL_BODY = 2**15
_LONGEST_MESSAGE = 1000


class Service:
    """Reasons and long lists go in a lane of their own, so that they hold up no single row."""

    def __init__(
        self, models: list[LiveModel], log: Log | None, limits: Limits, access: Access
    ) -> None:
        """The first of the ``models`` is in use, and any second is its shadow."""
        self._log, self._limits, self._access = log, limits, access
        self._models, self._metrics, model = models, Metrics(models), models[0]
        self._shadow = Shadow(models[1], log, self._metrics) if log and models[1:] else None
        records = Records(self._metrics, log, self._shadow)
        self._bytes_held, self._failures_told = 0, set[type]()
        self._quick, self._slow = Lane(model, records, BATCH_ROWS), Lane(model, records, 0)
        self._parser, self._checker = (ThreadPoolExecutor(1, THREAD_NAME) for _ in range(2))
        # FastAPI's pages of documentation would load their scripts from other hosts.
        self._app = app = FastAPI(docs_url=None, redoc_url=None)
        for status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
            app.exception_handler(status)(_no_such_route)
        schema = lru_cache(1)(
            partial(openapi_schema, limits=limits, needs_token=access.needs_token)
        )
        app.openapi = lambda: schema(model.current.predictor)  # type: ignore[method-assign]
        app.add_route("/predict", self._predict, ["POST"])
        app.add_route("/health", self._health, ["GET"])
        app.add_route("/metrics", self._exposition, ["GET"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange, app = _Exchange(receive, send), cast(ASGIApp, self._app)
        start, is_predict = time.perf_counter(), scope["path"] == "/predict"
        try:
            self._access.check(scope["path"], Headers(scope=scope))
        except Refusal as refusal:
            app = _refused(refusal)
        else:
            if is_predict and scope["method"] == "POST":
                # Past FastAPI's layers, which would add a fifth to a busy server's CPU time.
                app = await self._predict(Request(scope, exchange.receive))
        if is_predict and isinstance(app, Response):
            self._metrics.count_request(app.status_code, time.perf_counter() - start)
        await app(scope, exchange.receive, exchange.send)

    def close(self) -> None:
        self._parser.shutdown()
        self._checker.shutdown()
        self._quick.close()
        self._slow.close()
        if self._shadow:
            self._shadow.close()

    async def _health(self, request: Request) -> Response:
        """What failed last is tried again, since a balancer sends a sick server no requests."""
        loop, versions = asyncio.get_running_loop(), {}
        for model, prefix in zip(self._models, ["", "shadow "], strict=False):
            versions[f"{prefix}version"] = model.current.version
            if model.is_refusing:  # It still predicts, so a balancer must not take it out.
                versions[f"{prefix}replacement"] = "refused"
        for part in (self._log, self._models[0].current):
            if part and part.has_failed:
                try:
                    await loop.run_in_executor(self._checker, part.check)
                except Refusal as refusal:
                    content = {"status": "failing"} | versions | refusal.content()
                    return _response(as_json(content), HTTPStatus.SERVICE_UNAVAILABLE)
        return _response(as_json({"status": "ok"} | versions))

    async def _exposition(self, request: Request) -> Response:
        body, content_type = self._metrics.exposition(request.headers.get("accept", ""))
        return Response(body, headers={"Content-Type": content_type})

    async def _predict(self, request: Request) -> Response:
        body = bytearray()
        try:
            await self._receive(request, body)
            work = self._reply(body, request.query_params.multi_items())
            reply = await _unless_abandoned(request, work)
            return _response(reply.body, headers={VERSION_HEADER: reply.version})
        except Refusal as refusal:
            return _refused(refusal)
        except (OptionError, DataError) as error:
            message = _OPTION_AS_FLAG.sub("", without_python_hint(str(error)))[:_LONGEST_MESSAGE]
            return _refused(Refusal(message))
        except Exception as error:
            if type(error) not in self._failures_told:  # Or each request would add a traceback.
                self._failures_told.add(type(error))
                told = "A request failed. Further errors of this type are not shown."
                tell_operator(f"{told}\n{traceback.format_exc()}")
            message = "The server failed to predict. Its output has the cause."
            return _refused(Refusal(message, HTTPStatus.INTERNAL_SERVER_ERROR))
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

    async def _reply(self, body: bytearray, query: list[tuple[str, str]]) -> Reply:
        if len(body) <= _SMALL_BODY:
            parsed = read_request(body, query, self._limits)
        else:
            parsed = await asyncio.get_running_loop().run_in_executor(
                self._parser, read_request, body, query, self._limits
            )
        is_slow = parsed.options.reasons or len(parsed.rows) > BATCH_ROWS
        return await (self._slow if is_slow else self._quick).reply(parsed)


class _Exchange:
    """Sends a reply at once, but ends it only when the request's body has come, wanted or not.

    Closing a socket that has unread bytes resets it, and the client would never see the reply.
    """

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send, self._has_more = receive, send, True
        self._deadline = asyncio.get_running_loop().time() + BODY_SECONDS

    async def receive(self) -> Message:
        message = await self._receive()
        self._has_more = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if self._has_more and message["type"] == "http.response.body":
            await self._send({**message, "more_body": True})
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._deadline):
                    while self._has_more:
                        await self.receive()
            message = {"type": "http.response.body"}
        await self._send(message)


async def _unless_abandoned(request: Request, work: Awaitable[Reply]) -> Reply:
    """Once the body has come, all that is left to receive is that the client has gone."""
    reply, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    leaving.add_done_callback(lambda _: reply.cancel())
    try:
        return await reply
    except asyncio.CancelledError:
        if not leaving.done():
            raise
        raise Refusal("The client has gone.", HTTPStatus.REQUEST_TIMEOUT) from None
    finally:
        leaving.cancel()


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    """The first thing that someone sees who opens the address in a browser."""
    routes = "POST /predict, GET /health, GET /metrics and GET /openapi.json"
    detail = f"{error.detail}. The routes are {routes}."
    return _response(as_json({"detail": detail}), error.status_code, dict(error.headers or {}))


def _refused(refusal: Refusal) -> Response:
    response = _response(as_json(refusal.content()), refusal.status)
    if refusal.status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _response(
    content: str, status: int = HTTPStatus.OK, headers: dict[str, str] | None = None
) -> Response:
    return Response(content, int(status), headers, media_type="application/json")
