"""Whom the server answers.

A web page can point a name of its own at this machine, and so reach the app through its reader's
browser (DNS rebinding). Its requests then carry that name as their `Host`, and are refused.
"""

import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from majestic.core.checks import shown

LOOPBACK = ("127.0.0.1", "localhost", "*.localhost", "[::1]")


def own_names(address: str, *, is_proxied: bool) -> list[str]:
    """Those of this machine, for an app that listens on `address`. No name server is asked."""
    if address in (*LOOPBACK, "::1") and not is_proxied:
        return list(LOOPBACK)
    name = socket.gethostname()
    short_name = name.partition(".")[0]
    return [*LOOPBACK, name, short_name, f"{short_name}.local", address]


@dataclass
class HostGuard:
    """ASGI middleware. Starlette's own knows no addresses, and its refusal does not say why."""

    app: ASGIApp
    names: Sequence[str]
    """`*.example.com` covers a domain, and `*` any name."""
    allow_own_address: bool
    """Whether a request may also name the address at which it arrived."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            await self.app(scope, receive, send)
            return
        host = re.sub(r":\d*$", "", Headers(scope=scope).get("host", "")).lower()
        if self._is_listed(host) or (self.allow_own_address and _is_where_it_arrived(host, scope)):
            await self.app(scope, receive, send)
            return
        text = (
            f"Majestic does not answer to the name {shown(host)}. To allow it, restart the app "
            "with STREAMLIT_SERVER_ALLOWED_HOSTS set to every name by which users reach it, such "
            'as "lab.example.com localhost".'
        )
        await PlainTextResponse(text, status_code=400)(scope, receive, send)

    def _is_listed(self, host: str) -> bool:
        return any(
            name in ("*", host) or (name.startswith("*.") and host.endswith(name[1:]))
            for name in map(str.lower, self.names)
        )


def _is_where_it_arrived(host: str, scope: Scope) -> bool:
    local, _ = scope.get("server") or ("", None)
    try:
        # A socket that listens on IPv6 writes an IPv4 address with this prefix.
        return ip_address(host.strip("[]")) == ip_address(local.removeprefix("::ffff:"))
    except ValueError:
        return False
