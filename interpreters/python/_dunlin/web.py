"""Turns the bytes that http.client writes to a socket into a request that the agent makes."""

import errno
import io
import os
import sys
from http import HTTPStatus

from componentize_py_types import Err
from wit_world.imports import host

ERRNOS = {
    "denied": errno.EACCES,
    "invalid": errno.EINVAL,
    "limit": errno.EMSGSIZE,
    "refused": errno.ECONNREFUSED,
    "reset": errno.ECONNRESET,
    "timeout": errno.ETIMEDOUT,
}
TIMEOUT_MS_MAX = 86_400_000


class AgentSocket:
    """Collects one request, and sends it when its response is first read."""

    def __init__(self, connection):
        scheme = "https" if connection.default_port == 443 else "http"
        # The node's own proxy settings apply, so a script's proxy is passed over.
        name = connection._tunnel_host or connection.host
        port = connection._tunnel_port or connection.port
        name = f"[{name}]" if ":" in name and not name.startswith("[") else name
        self._origin = f"{scheme}://{name}:{port or connection.default_port}"
        self._written = io.BytesIO()
        self._timeout = connection.timeout

    def sendall(self, data):
        self._written.write(data)

    def settimeout(self, timeout):
        self._timeout = timeout

    def setsockopt(self, *option):
        pass

    def close(self):
        pass

    def makefile(self, mode="rb"):
        written, self._written = self._written, io.BytesIO()
        written.seek(0)
        method, target, _ = written.readline().decode("latin-1").split(" ")
        fields = sys.modules["http.client"].parse_headers(written)
        is_chunked = fields.get("Transfer-Encoding", "").lower() == "chunked"
        body = _join_chunks(written) if is_chunked else written.read()
        url = self._origin + target if target.startswith("/") else target
        return io.BufferedReader(Response(method, url, fields.items(), body, self._timeout_ms()))

    def _timeout_ms(self):
        timeout = self._timeout
        if not isinstance(timeout, (int, float, type(None))):
            timeout = sys.modules["socket"].getdefaulttimeout()
        return None if timeout is None else max(1, int(min(timeout * 1000, TIMEOUT_MS_MAX)))


class Response(io.RawIOBase):
    """A response as HTTP/1.1 would send it, on a connection that closes afterwards."""

    def __init__(self, *request):
        # http.client expects errors from reading, and not from makefile.
        self._request = request
        self._handle = None
        self._unread = b""

    def _start(self):
        request, self._request = self._request, None
        response = _call(host.request, *request)
        self._handle = response.handle
        status = response.status
        lines = [
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase if status in HTTPStatus else ''}",
            *(f"{name}: {value}" for name, value in response.headers),
            "Connection: close\r\n\r\n",
        ]
        self._unread = memoryview("\r\n".join(lines).encode("latin-1", "replace"))

    def readable(self):
        return True

    def readinto(self, buffer):
        if self._request:
            self._start()
        if not self._unread and self._handle is not None:
            self._unread = memoryview(_call(host.read, self._handle))
        count = min(len(buffer), len(self._unread))
        buffer[:count] = self._unread[:count]
        self._unread = self._unread[count:]
        return count

    def close(self):
        if not self.closed and self._handle is not None:
            host.close(self._handle)
        super().close()


def _join_chunks(written):
    body = bytearray()
    while size := int(written.readline().partition(b";")[0], 16):
        body += written.read(size)
        written.seek(2, os.SEEK_CUR)
    return bytes(body)


def _call(function, *arguments):
    try:
        return function(*arguments)
    except Err as error:
        failure = error.value
    raise _error_for(failure.problem, failure.message)


def _error_for(problem, message):
    import socket
    import ssl

    if problem in ("unresolved", "resolverDown"):
        code = socket.EAI_NONAME if problem == "unresolved" else socket.EAI_AGAIN
        return socket.gaierror(code, message)
    if problem in ("tls", "untrusted"):
        return (ssl.SSLError if problem == "tls" else ssl.SSLCertVerificationError)(message)
    return OSError(ERRNOS.get(problem, errno.EIO), message)
