"""One client's connection: Uvicorn's quick protocol, with what it lacks.

Its other protocol, h11, lacks only the clock, but it doubles the CPU time of a request.
"""

import sys
import time
from typing import Any

from httptools import HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from secondguess.workflows.serve.limits import BODY_SECONDS, HEADER_SECONDS, MAX_HEADER_BYTES


class Connection(HttpToolsProtocol):
    """Limits the headers, declines other protocols, and knows ``since`` when it has waited."""

    since: float
    _header_bytes: int | None = 0  # None within a body
    _offer: tuple[bytes, int] | None = None  # The head without it, and where the rest starts.

    @property
    def is_in_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    @property
    def is_our_turn(self) -> bool:
        return self.is_in_request and not (self.cycle.more_body or self.flow.write_paused)

    @property
    def deadline_of_client(self) -> float:
        """A body has its own deadline, with a reply. This one is for a reply that is not read."""
        has_begun = self.is_in_request or self.transport.get_write_buffer_size()
        return self.since + (2 * BODY_SECONDS if has_begun else HEADER_SECONDS)

    def connection_made(self, transport: Any) -> None:
        self.since = time.monotonic()
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            if self._header_bytes is not None:
                self._header_bytes += len(data)
            self._offer = None
            super().data_received(data)
            data = self._offer[0] + data[self._offer[1] :] if self._offer else b""
        if (self._header_bytes or 0) > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {MAX_HEADER_BYTES:,} bytes.")
        if self.is_in_request:  # Headers that trickle in win no time.
            self.since = time.monotonic()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self.since = time.monotonic()
        super().on_response_complete()

    def _should_upgrade(self) -> bool:
        """Uvicorn then leaves a request that offers any protocol to the next method."""
        return self.scope["method"] != "CONNECT"

    def handle_websocket_upgrade(self) -> None:
        """The parser drops the body after an offer, as Java's of HTTP/2. So start again without.

        This is called while the parser's exception, which says where the headers end, is handled.
        """
        method, version = self.scope["method"].encode(), self.scope["http_version"].encode()
        headers = (b"%b: %b\r\n" % pair for pair in self.headers if pair[0] != b"upgrade")
        head = b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(headers))
        self._offer = head, sys.exception().args[0]  # type: ignore[union-attr]
        self.parser = HttpRequestParser(self)
