"""Keeps the interpreter's own code out of a script's tracebacks."""

import os

OWN_DIRECTORY = os.path.dirname(__file__)


def hide_own_frames(error, seen=None):
    seen = set() if seen is None else seen
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    entries = []
    entry = error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    kept = None
    for entry in reversed(entries):
        if not entry.tb_frame.f_code.co_filename.startswith((OWN_DIRECTORY, "<frozen importlib")):
            entry.tb_next, kept = kept, entry
    error.__traceback__ = kept
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for other in (error.__cause__, error.__context__, *members):
        hide_own_frames(other, seen)
