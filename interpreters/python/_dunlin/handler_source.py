"""Tells from its source whether a script is a handler. It must not run for that, since it may have effects."""

import ast
import os
import re

NAMES = ("on_message", "on_tick")
_SPELLINGS = re.compile("on_?(?:message|tick)", re.IGNORECASE)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_OTHER_SCOPES = (ast.ClassDef, ast.Lambda, ast.comprehension)


def defines_handler(tree, path):
    """Raises a SyntaxError if the script has only a misspelt handler, which nothing would call."""
    bindings = dict(_bindings(tree, path, {path}))
    if any(name in bindings for name in NAMES):
        return True
    for name, node in bindings.items():
        parameters = [each.arg for each in node.args.args] if isinstance(node, _FUNCTIONS) else []
        if (_SPELLINGS.fullmatch(name) or parameters[1:] == ["state", "emit"]) and not uses(tree, name):
            right = "on_tick" if "tick" in name.lower() or parameters[:1] == ["time"] else "on_message"
            place = (path, node.lineno, None, None)
            raise SyntaxError(f"Nothing calls {name}. As a handler, it must be named {right}", place)
    return False


def uses(tree, name):
    return any(
        isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
        for node in ast.walk(tree)
    )


def _bindings(tree, path, seen):
    """Yields each name that the module's top level sets, with its node."""
    nodes = [tree]
    for node in nodes:
        if isinstance(node, _FUNCTIONS):
            yield node.name, node
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id, node
        elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            yield from ((name, node) for name in _names_from(node.module or "", path, seen))
        elif isinstance(node, ast.alias):
            yield node.asname or node.name, node
        elif not isinstance(node, _OTHER_SCOPES):
            nodes += ast.iter_child_nodes(node)


def _names_from(module, importer, seen):
    """The handlers of a module that lies beside its importer."""
    stem = os.path.join(os.path.dirname(importer), *module.split("."))
    for path in (f"{stem}/__init__.py", f"{stem}.py"):
        if path not in seen and os.path.isfile(path):
            seen.add(path)
            with open(path, "rb") as file:
                tree = ast.parse(file.read(), path)
            return [name for name, _ in _bindings(tree, path, seen) if name in NAMES]
    return []
