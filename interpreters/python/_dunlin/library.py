"""Keeps the standard library in memory, because its files exist only while the interpreter is built."""

import marshal
import os
import sys
import zlib
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source

ROOT = "/python"

# These need a terminal, a window, a compiler or a C library that WASI lacks.
LEFT_OUT = {
    "__pycache__", "antigravity.py", "ctypes", "curses", "ensurepip", "idlelib",
    "pydoc_data", "site-packages", "test", "tkinter", "turtle.py", "turtledemo", "venv",
}

# By path, the compressed source and the compressed bytecode.
_files = {}
_patches = {}


class Loader:
    def __init__(self, path):
        self.path = path

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        exec(self.get_code(module.__name__), module.__dict__)
        if patch := _patches.get(module.__name__):
            patch(module)

    def get_code(self, name):
        return marshal.loads(zlib.decompress(_files[self.path][1]))

    def get_source(self, name):
        return decode_source(zlib.decompress(_files[self.path][0]))


class Finder:
    """A path hook for the library's directories."""

    def __init__(self, directory):
        if directory != ROOT and f"{directory}/__init__.py" not in _files:
            raise ImportError("not a directory of the standard library")
        self.directory = directory

    def find_spec(self, name, target=None):
        stem = f"{self.directory}/{name.rpartition('.')[2]}"
        for path, locations in ((f"{stem}/__init__.py", [stem]), (f"{stem}.py", None)):
            if path in _files:
                spec = ModuleSpec(name, Loader(path), origin=path)
                spec.submodule_search_locations = locations
                spec.has_location = True
                return spec
        return None


def install(patches):
    """Replaces the library's files. Each patch is called with its module, once that is imported."""
    _patches.update(patches)
    replaced = {f"{ROOT}/ssl.py": f"{os.path.dirname(__file__)}/ssl.py"}
    for directory, directories, names in os.walk(ROOT):
        directories[:] = sorted(set(directories) - LEFT_OUT)
        for name in sorted(set(names) - LEFT_OUT):
            if name.endswith(".py"):
                path = f"{directory}/{name}"
                _keep(path, replaced.get(path, path))
    for module in list(sys.modules.values()):
        path = getattr(module, "__file__", None)
        if path in _files and isinstance(module.__loader__, SourceFileLoader):
            module.__loader__ = module.__spec__.loader = Loader(path)
    sys.path[:] = [ROOT]
    sys.path_hooks.insert(0, Finder)
    sys.path_importer_cache.clear()
    for name in patches.keys() & sys.modules.keys():
        patches[name](sys.modules[name])


def _keep(path, source_path):
    with open(source_path, "rb") as file:
        source = file.read()
    code = marshal.dumps(compile(source, path, "exec", dont_inherit=True))
    _files[path] = (zlib.compress(source), zlib.compress(code))
