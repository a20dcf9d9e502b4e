"""Changes to the standard modules that would not work under WASI as they are."""

import operator
import time

from wit_world.imports import host

from .web import AgentSocket


def _os(os):
    os._exit = lambda status: host.exit(operator.index(status) & 0xFF)


def _http_client(client):
    def connect(self):
        self.sock = AgentSocket(self)
        # urllib3 warns about a connection without this mark. The agent always verifies.
        self.is_verified = True

    def on_subclass(subclass):
        # urllib3, which requests is built on, would open a socket itself.
        if subclass.__module__.endswith("urllib3.connection"):
            subclass.connect = connect

    client.HTTPConnection.connect = client.HTTPSConnection.connect = connect
    client.HTTPConnection.__init_subclass__ = classmethod(on_subclass)


def _selector_events(events):
    # A loop has a socket pair so that threads and signals can wake it. WASI has none of the three.
    loop = events.BaseSelectorEventLoop
    loop._make_self_pipe = loop._close_self_pipe = loop._write_to_self = lambda self: None


def _selectors(selectors):
    class Selector(selectors.DefaultSelector):
        def select(self, timeout=None):
            if self.get_map():
                return super().select(timeout)
            # WASI refuses to poll nothing.
            time.sleep(3600 if timeout is None else max(timeout, 0))
            return []

    selectors.DefaultSelector = Selector


BY_MODULE = {
    "os": _os,
    "http.client": _http_client,
    "asyncio.selector_events": _selector_events,
    "selectors": _selectors,
}
