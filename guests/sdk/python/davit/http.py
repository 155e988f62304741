"""Requests to granted hosts. Libraries that open sockets have no network here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import _host


@dataclass(frozen=True)
class Response:
    """A reply, whatever its status. Header names are in lower case."""

    status: int
    headers: dict[str, str]
    body: bytes

    def json(self) -> Any:
        """The body, parsed."""
        return _host.decode(self.body)


def send(url: str, *, method: str = "GET", headers: Mapping[str, str] | None = None, body: bytes = b"") -> Response:
    """Makes a request at once: it is the one effect that does not wait for the plan."""
    reply = _host.ask(_host.http.send, _host.options(method=method, url=url, headers=dict(headers or {})), body)
    head = _host.decode(reply.head)
    return Response(head["status"], head["headers"], reply.body)
