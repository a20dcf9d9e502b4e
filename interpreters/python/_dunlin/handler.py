"""Calls a script's on_message and on_tick, as agent/engines/handler-protocol.ts describes."""

import base64
import inspect
import json
import sys
import traceback
from time import monotonic

from wit_world.imports import host

from . import library
from .state import State, to_json
from .tracebacks import hide_own_frames

# These are the limits of agent/engines/handler-protocol.ts.
MESSAGE_BYTES_MAX = 1 << 20
CALL_BYTES_MAX = 8 << 20
REPORT_AFTER_SECONDS = 0.01
REPORT_AFTER_BYTES = 1 << 20

# Reading the clock costs more than a short call, so quick calls share a reading.
CALLS_PER_CLOCK_READING_MAX = 16
REASON_LENGTH_MAX = 1000


class Message:
    __slots__ = ("time", "topic", "text", "_bytes")

    def __init__(self, time, topic, text, encoded=None):
        self.time = time
        self.topic = topic
        self._bytes = None if encoded is None else base64.b64decode(encoded)
        self.text = self._bytes.decode("utf-8-sig", "replace") if text is None else text

    @property
    def bytes(self):
        if self._bytes is None:
            self._bytes = self.text.encode()
        return self._bytes

    def __repr__(self):
        return f"Message(topic={self.topic!r}, text={self.text!r}, time={self.time})"


def run(code, module):
    """Runs the script's top level, and then calls its handler for ever."""
    state = State(change for changes in _exchange("{}") for change in changes)
    # The C version of heapq would change a list of the state without calling the list's methods.
    sys.modules["_heapq"] = None
    sys.modules.pop("heapq", None)
    exec(code, module.__dict__)
    on_message = _function_of(module, "on_message", "message")
    on_tick = _function_of(module, "on_tick", "time")
    calls = Calls(on_message, on_tick, state)
    items = _exchange(to_json({"hasOnMessage": bool(on_message), "hasOnTick": bool(on_tick)}))
    while True:
        report = calls.make_some(items)
        kind, changes = state.report() or (None, None)
        sent = f"{to_json({**report, 'state': kind})}\n{changes}" if kind else to_json(report)
        items = items[report["handled"] :] + _exchange(sent)


def _exchange(text):
    # A lone surrogate has no UTF-8, and becomes its JSON escape.
    return json.loads(host.exchange(text.encode("utf-8", "backslashreplace")))


def _function_of(module, name, first):
    function = getattr(module, name, None)
    if function is None:
        return None
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{name} has a yield, so a call would not run it. Send values with emit")
    try:
        inspect.signature(function).bind(None, None, None)
    except TypeError:
        raise TypeError(f"{name} must be a function of three arguments: {first}, state, emit") from None
    return function


class Calls:
    def __init__(self, on_message, on_tick, state):
        self._on_message = on_message
        self._on_tick = on_tick
        self._state = state
        self._loop = None
        # The item of the call that is in progress.
        self._open = None

    def make_some(self, items):
        """Calls the handler for the first items, until a report is due. Returns that report."""
        self._emitted, self._emitted_bytes = [], 0
        failed, handled, read_at = [], 0, 1
        due = monotonic() + REPORT_AFTER_SECONDS
        for item in items:
            count_before, self._bytes_before = len(self._emitted), self._emitted_bytes
            try:
                self._call(item, handled)
            except (MemoryError, SystemExit):
                # Memory that the script holds outside its state would fail every later call too.
                raise
            except BaseException as error:
                self._state.undo()
                del self._emitted[count_before:]
                self._emitted_bytes = self._bytes_before
                failed.append((handled, _report(error)))
            self._open = None
            handled += 1
            if self._emitted_bytes >= REPORT_AFTER_BYTES:
                break
            if handled >= read_at:
                if monotonic() >= due:
                    break
                read_at += min(read_at, CALLS_PER_CLOCK_READING_MAX)
        return {"handled": handled, "emitted": self._emitted, "failed": failed}

    def _call(self, item, index):
        def emit(value, topic=None):
            if self._open is not item:
                raise RuntimeError(
                    "emit was called after its handler had returned. Await the work, or emit from on_tick"
                )
            self._emit(index, value, topic)

        self._open = item
        if len(item) == 1:
            result = self._on_tick(item[0], self._state.root, emit)
        else:
            result = self._on_message(Message(*item), self._state.root, emit)
        if result is not None and inspect.isawaitable(result):
            self._await(result)
        self._state.keep()

    def _await(self, awaitable):
        if self._loop is None:
            import asyncio

            self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(awaitable)

    def _emit(self, index, value, topic):
        is_bytes = isinstance(value, (bytes, bytearray, memoryview))
        if is_bytes:
            value = bytes(value)
            payload, size = base64.b64encode(value).decode(), len(value)
        else:
            payload = value if isinstance(value, str) else to_json(value)
            size = len(payload if payload.isascii() else payload.encode("utf-8", "surrogatepass"))
        if size > MESSAGE_BYTES_MAX:
            raise ValueError(f"emit was given {size} bytes, and the limit is {MESSAGE_BYTES_MAX}")
        if not (topic is None or isinstance(topic, str)):
            raise TypeError(f"emit's topic must be a str, as in emit(value, topic='a/b'), not {topic!r:.80}")
        # Each message counts for more than its payload, so that empty ones are limited too.
        self._emitted_bytes += size + 32
        if self._emitted_bytes - self._bytes_before > CALL_BYTES_MAX:
            raise ValueError(f"One call may emit at most {CALL_BYTES_MAX} bytes")
        emitted = (index, payload, is_bytes)
        self._emitted.append(emitted if topic is None else (*emitted, topic))


def _report(error):
    """Prints the error. Returns its message, and its place in the user's file."""
    hide_own_frames(error)
    traceback.print_exception(error, file=sys.__stderr__)
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        path = frame.f_code.co_filename
        if not path.startswith((f"{library.ROOT}/", "<")):
            place = f"{path.rpartition('/')[2]}:{line}: "
    described = traceback.format_exception_only(error)
    message = next(line for line in described if not line.startswith(" "))
    return f"{place}{message.strip()}"[:REASON_LENGTH_MAX]
