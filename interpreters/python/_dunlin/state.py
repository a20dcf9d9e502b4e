"""A handler's state. After each call, its changes are either kept or undone.

The state's dicts and lists record their own changes, so a call takes time in proportion to what it
writes, and not to the whole state. A value that a call stores is checked and copied when the call ends.
"""

import json
import operator
from json.encoder import encode_basestring
from math import isfinite

# This is STATE_LENGTH_MAX of agent/engines/handler-protocol.ts.
LENGTH_MAX = 1 << 20
DEPTH_MAX = 64
FLOAT_LENGTH_MAX = 24
ABSENT = object()

to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode

# By the id of each dict or list that the current call has changed.
_edits = {}


class Edit:
    """What one call has done to one dict or list."""

    # The dict's keys that were deleted. If such a key is set again, it comes last.
    deleted = frozenset()
    # Once a list's items have moved: the list before that, and the values that it was given.
    snapshot = added = None

    def __init__(self, node):
        self.node = node
        # The earlier value at each key or index that was written.
        self.before = {}
        _edits[id(node)] = self


def _edit_of(node):
    return _edits.get(id(node)) or Edit(node)


class Dict(dict):
    __slots__ = ("_parent", "_key")

    def __setitem__(self, key, value):
        before = (_edits.get(id(self)) or Edit(self)).before
        old = dict.get(self, key, ABSENT)
        if old is ABSENT:
            before[key] = before.pop(key, ABSENT)
        elif key not in before:
            before[key] = old
        dict.__setitem__(self, key, value)

    def __delitem__(self, key):
        old = dict.pop(self, key)
        edit = _edit_of(self)
        edit.before.setdefault(key, old)
        edit.deleted = edit.deleted or set()
        edit.deleted.add(key)

    def setdefault(self, key, default=None):
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key, *default):
        if key not in self:
            return dict.pop(self, key, *default)
        value = self[key]
        del self[key]
        return value

    def popitem(self):
        key = next(reversed(self), ABSENT)
        return dict.popitem(self) if key is ABSENT else (key, self.pop(key))

    def clear(self):
        for key in list(self):
            del self[key]

    def update(self, /, *others, **values):
        for key, value in dict(*others, **values).items():
            self[key] = value

    def __ior__(self, other):
        self.update(other)
        return self

    def __reduce_ex__(self, protocol):
        return dict, (dict(self),)


def _moving(method):
    """Wraps a method of list that moves or removes items, and adds none."""

    def call(self, *arguments, **options):
        if self:
            self._move(())
        return method(self, *arguments, **options)

    return call


class List(list):
    __slots__ = ("_parent", "_key")

    def _write(self, index, old, value):
        edit = _edit_of(self)
        if edit.snapshot is None:
            edit.before.setdefault(index, old)
        elif value is not ABSENT:
            edit.added.append(value)

    def _move(self, added):
        edit = _edit_of(self)
        if edit.snapshot is None:
            edit.snapshot = list(self)
            edit.added = [self[index] for index in edit.before if index < len(self)]
        edit.added += added

    def __setitem__(self, index, value):
        if isinstance(index, slice):
            value = list(value)
            self._move(value)
        else:
            old = self[index]
            self._write(operator.index(index) % len(self), old, value)
        list.__setitem__(self, index, value)

    def append(self, value):
        self._write(len(self), ABSENT, value)
        list.append(self, value)

    def extend(self, values):
        for value in list(values):
            self.append(value)

    def insert(self, index, value):
        self._move((value,))
        list.insert(self, index, value)

    def pop(self, index=-1):
        if self and index == -1:
            self._write(len(self) - 1, self[-1], ABSENT)
        elif self:
            self._move(())
        return list.pop(self, index)

    def __delitem__(self, index):
        # `del window[:-100]` often deletes nothing.
        if not isinstance(index, slice) or range(len(self))[index]:
            self._move(())
        list.__delitem__(self, index)

    def __iadd__(self, values):
        self.extend(values)
        return self

    def __imul__(self, times):
        self[:] = list(self) * times
        return self

    def __reduce_ex__(self, protocol):
        return list, (list(self),)

    clear = _moving(list.clear)
    remove = _moving(list.remove)
    reverse = _moving(list.reverse)
    sort = _moving(list.sort)


# Python's own errors then name the types that the script knows.
Dict.__name__ = Dict.__qualname__ = "dict"
List.__name__ = List.__qualname__ = "list"


class Flaw(Exception):
    """Says what a value is, if that is not JSON data. `path` grows as the error rises."""

    def __init__(self, what):
        self.what = what
        self.path = []


class State:
    def __init__(self, changes):
        # An upper bound on the length of the state's JSON. It is measured only when it passes the limit.
        self._length = 0
        self.root = self._adopt(_built_from(changes), None, None, 0)
        # By id, each dict or list that has changed since the last report, with its changed keys.
        # A key is True if it must be deleted before it is set. A list whose items have moved has None.
        self._unreported = {}
        # How long further changes may be before the whole state is sent again.
        self._changes_length_left = 0
        self._last_changes = None

    def keep(self):
        """Raises if the state is not JSON data, or is too large. The caller then calls `undo`."""
        length_before = self._length
        for edit in _edits.values():
            path = self._path_of(edit.node)
            if path is None:
                continue
            try:
                self._keep(edit, len(path) + 1)
            except Flaw as flaw:
                raise _not_json([*path, *reversed(flaw.path)], flaw.what) from None
        if self._length > LENGTH_MAX and self._length > length_before:
            length = len(to_json(self.root))
            self._length = length_before if length > LENGTH_MAX else length
            if length > LENGTH_MAX:
                raise ValueError(
                    f"The state would have {length} characters as JSON, and the limit is "
                    f"{LENGTH_MAX}. Keep sums in place of lists, or delete old entries"
                )
        for edit in _edits.values():
            self._mark(edit)
        _edits.clear()

    def undo(self):
        for edit in _edits.values():
            node = edit.node
            if type(node) is Dict:
                for key, old in edit.before.items():
                    if old is ABSENT:
                        dict.pop(node, key, None)
                    else:
                        dict.__setitem__(node, key, old)
                continue
            if edit.snapshot is not None:
                list.__setitem__(node, slice(None), edit.snapshot)
            for index, old in sorted(edit.before.items()):
                if old is ABSENT:
                    list.__delitem__(node, slice(index, None))
                else:
                    list.__setitem__(node, slice(index, index + 1), (old,))
        _edits.clear()

    def report(self):
        """The kind and the JSON of the changes since the last report, or None."""
        unreported, self._unreported = self._unreported.values(), {}
        placed = [(self._path_of(node), node, keys) for node, keys in unreported]
        placed = sorted((each for each in placed if each[0] is not None), key=lambda each: len(each[0]))
        if not placed:
            return None
        changes = to_json([change for each in placed for change in _changes_of(*each)])
        # An idle handler's ticks may set the same values each time, which needs no write.
        if changes == self._last_changes:
            return None
        self._last_changes = changes
        self._changes_length_left -= len(changes)
        if self._changes_length_left > 0:
            return "changes", changes
        whole = to_json(self.root)
        self._length = self._changes_length_left = len(whole)
        return "whole", f"[[[],{whole}]]"

    def _keep(self, edit, depth):
        node = edit.node
        if type(node) is Dict:
            for key, old in edit.before.items():
                value = dict.get(node, key, ABSENT)
                if value is ABSENT or value is old:
                    continue
                if old is ABSENT:
                    self._count_key(key)
                dict.__setitem__(node, key, self._adopt(value, node, key, depth))
        elif edit.snapshot is None:
            for index, old in edit.before.items():
                if index < len(node) and node[index] is not old:
                    list.__setitem__(node, index, self._adopt(node[index], node, index, depth))
        else:
            wanted = {}
            for value in edit.added:
                wanted[id(value)] = wanted.get(id(value), 0) + 1
            # New items are usually at the end.
            left, index = len(edit.added), len(node)
            while left and index:
                index -= 1
                value = node[index]
                if wanted.get(id(value)):
                    wanted[id(value)] -= 1
                    left -= 1
                    list.__setitem__(node, index, self._adopt(value, node, index, depth))

    def _mark(self, edit):
        node = edit.node
        entry = self._unreported.get(id(node))
        if entry is None or edit.snapshot is not None:
            entry = self._unreported[id(node)] = (node, {} if edit.snapshot is None else None)
        keys = entry[1]
        if keys is None:
            return
        for key, old in edit.before.items():
            if key in edit.deleted or (old is ABSENT and key in keys):
                keys.pop(key, None)
                keys[key] = True
            elif key not in keys:
                keys[key] = False

    def _adopt(self, value, parent, key, depth):
        """Returns the value as the state holds it. The copy shares nothing with another key."""
        kind = type(value)
        try:
            if kind is float:
                if not isfinite(value):
                    raise Flaw(f"is {value}")
                self._length += FLOAT_LENGTH_MAX + 1
                return value
            if kind is int or kind is bool or value is None:
                self._length += len(repr(value)) + 1
                return value
            if kind is str:
                self._length += len(encode_basestring(value)) + 1
                return value
            if depth > DEPTH_MAX:
                raise Flaw(f"contains itself, or has over {DEPTH_MAX} levels")
            if kind is dict or kind is Dict:
                node = Dict()
                for name, item in value.items():
                    self._count_key(name)
                    dict.__setitem__(node, name, self._adopt(item, node, name, depth + 1))
            elif kind is list or kind is List:
                node = List()
                for index, item in enumerate(value):
                    list.append(node, self._adopt(item, node, index, depth + 1))
            else:
                raise Flaw(f"is of type {kind.__name__}")
        except Flaw as flaw:
            flaw.path.append(key)
            raise
        node._parent, node._key = parent, key
        self._length += 3
        return node

    def _count_key(self, key):
        if type(key) is not str:
            raise Flaw(f"has the {type(key).__name__} {key!r:.80} as a key")
        self._length += len(encode_basestring(key)) + 1

    def _path_of(self, node):
        """None if the state no longer holds the node."""
        path = []
        while node is not self.root:
            parent = getattr(node, "_parent", None)
            if parent is None:
                return None
            if type(parent) is List and not _holds(parent, node):
                for index, item in enumerate(parent):
                    if getattr(item, "_parent", None) is parent:
                        item._key = index
            if not _holds(parent, node):
                return None
            path.insert(0, node._key)
            node = parent
        return path


def _holds(parent, node):
    if type(parent) is Dict:
        return dict.get(parent, node._key) is node
    return node._key < len(parent) and parent[node._key] is node


def _changes_of(path, node, keys):
    """Yields each `StateChange` of agent/engines/handler-protocol.ts."""
    path = [str(key) for key in path]
    if keys is None:
        yield path, node
    elif type(node) is Dict:
        for key, is_deleted in keys.items():
            if is_deleted and type(key) is str:
                yield ([*path, key],)
            if key in node:
                yield [*path, key], node[key]
    else:
        for index in sorted(keys):
            if index >= len(node):
                yield ([*path, str(len(node))],)
                return
            yield [*path, str(index)], node[index]


def _built_from(changes):
    top = {"state": {}}
    for path, *value in changes:
        parent, key = top, "state"
        for step in path:
            parent = parent[key]
            key = int(step) if isinstance(parent, list) else step
        if isinstance(parent, list):
            parent[key : key + 1 if value else None] = value
        elif value:
            parent[key] = value[0]
        else:
            parent.pop(key, None)
    return top["state"]


def _not_json(path, what):
    # A value that contains itself has a long path, whose start shows the cycle.
    place = "state" + "".join(f"[{key!r:.80}]" for key in path[:8]) + ("…" if path[8:] else "")
    return TypeError(
        f"{place} {what}, which is not JSON data. The state may hold finite numbers, str, bool, "
        "None, lists, and dicts whose keys are str"
    )
