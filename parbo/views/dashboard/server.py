"""Serves the page, its data and its trials on loopback, to the user who started it."""

from __future__ import annotations

import os
import re
import secrets
import zlib
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

from parbo.views.dashboard.page import page
from parbo.views.dashboard.reader import Reader

# Any port, for a tunnel. Another name means a site that has pointed its own name at this address.
_OWN_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.I)
# A number is all that a request can name, so no request reaches a path of its own choosing.
_TRIAL = re.compile(r"/trials/([0-9]{1,9})\.json")
_SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))


class Server(ThreadingTCPServer):
    """The dashboard of one study."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, port: int, reader: Reader) -> None:
        self.reader = reader
        super().__init__(("127.0.0.1", port), _Handler)
        # Where the system does not say whose a socket is, a secret in the address keeps others out.
        self.root = "/" if _SOCKET_TABLES[0].exists() else f"/{secrets.token_urlsafe(16)}/"
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.root}"


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        path = "/" + self.path.partition("?")[0].removeprefix(self.server.root)
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self._send(HTTPStatus.FORBIDDEN, b"Open the dashboard as localhost.")
        elif _is_another_user(self.client_address[1], self.server.server_address[1]):
            self._send(HTTPStatus.FORBIDDEN, b"This dashboard is another user's.")
        elif not self.path.startswith(self.server.root):
            self._send(HTTPStatus.FORBIDDEN, b"Open the address that `parbo dashboard` printed.")
        elif path in ("/", "/data.json"):
            self._send_study(path)
        elif (named := _TRIAL.fullmatch(path)) and (
            view := self.server.reader.trial(int(named[1]))
        ):
            self._send(HTTPStatus.OK, view, "application/json")
        else:
            self._send(HTTPStatus.NOT_FOUND, b"The dashboard is at /.")

    def _send_study(self, path: str) -> None:
        try:
            data = self.server.reader.data()
        except (OSError, ValueError) as error:
            self._send(HTTPStatus.SERVICE_UNAVAILABLE, str(error).encode(errors="replace"))
            return
        tag = f'"{zlib.crc32(data)}"'
        if path == "/":
            self._send(HTTPStatus.OK, page(data, live=True), "text/html")
        elif self.headers.get("If-None-Match") == tag:
            self._send(HTTPStatus.NOT_MODIFIED, b"")
        else:
            self._send(HTTPStatus.OK, data, "application/json", ETag=tag)

    def _send(self, status: int, body: bytes, kind: str = "text/plain", **headers: str) -> None:
        headers |= {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "X-Frame-Options": "DENY",
        }
        with suppress(ConnectionError):  # the tab was closed
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def _is_another_user(client_port: int, own_port: int) -> bool:
    """On a login node everyone shares loopback. Linux says whose socket the client's is."""
    ends = [f"0100007F:{port:04X}" for port in (client_port, own_port)]
    sockets = [
        line.split()
        for table in filter(Path.exists, _SOCKET_TABLES)
        for line in table.read_text().splitlines()
        if ends[0] in line
    ]
    owners = {
        int(fields[7])
        for fields in sockets
        if fields[1].endswith(ends[0]) and fields[2].endswith(ends[1]) and fields[9] != "0"
    }
    return bool(owners - {0, os.getuid()})
