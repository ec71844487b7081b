"""Who may call the server."""

import hashlib
import hmac
import os
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from secondguess.runtime.errors import OptionError, notice
from secondguess.workflows.serve.limits import Refusal

TOKEN_VARIABLE = "SECONDGUESS_TOKEN"


class Access:
    """For a server that was told to listen on ``host``, which turned out to be ``address``."""

    def __init__(self, host: str, address: str, behind_proxy: bool) -> None:
        token, is_local = os.environ.get(TOKEN_VARIABLE, "").strip(), _is_loopback(address)
        if not (token or is_local or behind_proxy):
            raise OptionError(
                f"Other machines can reach {host!r}, so set the environment variable "
                f"{TOKEN_VARIABLE} to a long secret, which clients send as 'Authorization: Bearer "
                "SECRET'. If a proxy decides who gets in, give --behind-proxy instead."
            )
        if not (token.isascii() and token.isprintable()):
            raise OptionError(f"{TOKEN_VARIABLE} must fit in a header. Use printable ASCII only.")
        if token:
            notice(f"Clients must send {TOKEN_VARIABLE}'s value, except to /health.")
        self._digest = _digest(token) if token else None
        self._own_name = host.lower() if is_local and not behind_proxy else None

    @property
    def needs_token(self) -> bool:
        return self._digest is not None

    def check(self, path: str, headers: Headers) -> None:
        if self._own_name:
            # A web page can point its own name at this machine, or post to it from afar.
            sites = [*(f"//{x}" for x in headers.getlist("host")), *headers.getlist("origin")]
            if not all(map(self._is_this_machine, sites)):
                raise Refusal(
                    "The request's Host or Origin is not this machine. Call it localhost, or, if "
                    "a proxy passes requests on, start the server with --behind-proxy.",
                    HTTPStatus.FORBIDDEN,
                )
        # Probes of health carry no secrets, and learn nothing of the model but its version.
        if self._digest and path != "/health":
            scheme, _, token = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(_digest(token.strip()), self._digest)
            if not (is_right and scheme.lower() == "bearer"):
                raise Refusal(
                    "Send the server's token, in the header 'Authorization: Bearer TOKEN'.",
                    HTTPStatus.UNAUTHORIZED,
                )

    def _is_this_machine(self, site: str) -> bool:
        try:
            name = urlsplit(site).hostname or ""
            return name.removesuffix(".") in ("localhost", self._own_name) or _is_loopback(name)
        except ValueError:
            return False


def _is_loopback(address: str) -> bool:
    return ip_address(address).is_loopback


def _digest(token: str) -> bytes:
    """Of one length, so that the time to compare does not give even the token's length away."""
    return hashlib.sha256(token.encode()).digest()
