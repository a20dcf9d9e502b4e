"""Runs a script as the python command would."""

import ast
import atexit
import builtins
import codecs
import gc
import io
import os
import sys
import traceback
import types
from _io import _IOBase
from importlib.machinery import SourceFileLoader

from wit_world.imports import host

from . import handler, handler_source, library
from .tracebacks import hide_own_frames

BUILD_ENVIRONMENT = dict(os.environ)
NATIVE_SUFFIXES = (".so", ".pyd")
# These write their last bytes only when they are closed. A gzip file may be inside a zip file.
ARCHIVE_CLASSES = (("gzip", "GzipFile"), ("zipfile", "ZipFile"))
PACKAGE_HINT = (
    "Hint: `dunlin run` and `dunlin job run` send the modules that lie beside the script. "
    "For a package from PyPI, start the script with these lines:\n"
    '# /// script\n# dependencies = ["PACKAGE"]\n# ///'
)
NO_TRIGGER = (
    "The script defines on_message or on_tick, and the job has no messages or ticks. "
    "Give a daemon a Trigger with MQTT, File or Every, or try the job with `dunlin test`."
)


class NativeExtensionFinder:
    """Comes last among the finders, and explains why a compiled module is not loaded."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        prefix = f"{name.rpartition('.')[2]}."
        for directory in sys.path if path is None else path:
            for file in _names_in(directory):
                if file.startswith(prefix) and file.endswith(NATIVE_SUFFIXES):
                    raise ImportError(
                        f"{name} is a native extension ({file}), and a script can use only pure "
                        "Python. Use another package, or run the script in a container",
                        name=name,
                    )
        return None


def main(arguments):
    """Never returns. The first argument is the script's path."""
    module = _prepare(arguments)
    try:
        with open(module.__file__, "rb") as file:
            source = file.read()
    except OSError as error:
        reason = f"[Errno {error.errno}] {error.strerror}"
        print(f"python: can't open file {module.__file__!r}: {reason}", file=sys.stderr)
        host.exit(2)
    try:
        if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise SyntaxError(f"{module.__file__} is UTF-16, which Python can't read. Save it as UTF-8")
        _run(source, module)
        code = 0
    except SystemExit as request:
        code = _code_of(request)
    except BaseException as error:
        code = _report(error)
    try:
        _finalize(module)
    finally:
        host.exit(code & 0xFF)


def _run(source, module):
    path = module.__file__
    code = compile(source, path, "exec", dont_inherit=True)
    if not host.is_handler():
        exec(code, module.__dict__)
        # An ordinary script may call a function of that name itself.
        names = [name for name in handler_source.NAMES if callable(module.__dict__.get(name))]
        if names and not any(handler_source.uses(ast.parse(source), name) for name in names):
            sys.exit(NO_TRIGGER)
    elif handler_source.defines_handler(ast.parse(source), path):
        # A handler is imported rather than run, so `if __name__ == "__main__":` can hold a trial of it.
        module.__name__ = module.__loader__.name = "__handler__"
        sys.modules[module.__name__] = module
        handler.run(code, module)


def _prepare(arguments):
    """Replaces what the saved memory remembers of the build."""
    path = arguments[0]
    sys.argv = arguments
    sys.orig_argv = ["python", *arguments]
    sys.dont_write_bytecode = True
    sys.stdin = sys.__stdin__ = _stream(0, "r", "<stdin>", "strict")
    sys.stdout = sys.__stdout__ = _stream(1, "w", "<stdout>", "strict")
    sys.stderr = sys.__stderr__ = _stream(2, "w", "<stderr>", "backslashreplace")
    # The task's variables have been added to those of the build.
    for name, value in BUILD_ENVIRONMENT.items():
        if os.environ.get(name) == value:
            del os.environ[name]
    sys.modules["random"].seed()

    added = filter(None, os.environ.get("PYTHONPATH", "").split(":"))
    sys.path[:] = [os.path.dirname(path), *added, library.ROOT]
    sys.meta_path.append(NativeExtensionFinder)
    _forget_shadowed(os.path.dirname(path))

    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = path
    module.__cached__ = None
    module.__builtins__ = builtins
    module.__loader__ = SourceFileLoader("__main__", path)
    return module


def _stream(descriptor, mode, name, errors):
    raw = io.FileIO(descriptor, mode, closefd=False)
    raw.name = name
    buffer = io.BufferedReader(raw) if mode == "r" else io.BufferedWriter(raw)
    stream = io.TextIOWrapper(buffer, "utf-8", errors, newline="\n", line_buffering=True)
    stream.mode = mode
    return stream


def _forget_shadowed(directory):
    """A module beside the script hides the standard one of its name, even if that is preloaded."""
    for file in _names_in(directory):
        name = file.removesuffix(".py")
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec and isinstance(spec.loader, library.Loader):
            if name != file or os.path.isfile(f"{directory}/{name}/__init__.py"):
                for each in [each for each in sys.modules if each.partition(".")[0] == name]:
                    del sys.modules[each]


def _names_in(directory):
    try:
        return os.listdir(directory)
    except OSError:
        return []


def _code_of(request):
    if request.code is None or isinstance(request.code, int):
        return request.code or 0
    print(request.code, file=sys.stderr)
    return 1


def _report(error):
    hide_own_frames(error)
    try:
        sys.excepthook(type(error), error, error.__traceback__)
    except SystemExit as request:
        return _code_of(request)
    except BaseException as second:
        hide_own_frames(second)
        print("Error in sys.excepthook:", file=sys.__stderr__)
        traceback.print_exception(second, file=sys.__stderr__)
    if isinstance(error, ModuleNotFoundError) and error.name:
        top = error.name.partition(".")[0]
        if top not in sys.stdlib_module_names and top not in sys.modules:
            print(PACKAGE_HINT, file=sys.stderr)
    return 130 if isinstance(error, KeyboardInterrupt) else 1


def _finalize(module):
    """Does what scripts rely on at Python's exit: exit functions, destructors and unflushed files."""
    atexit._run_exitfuncs()
    variables = module.__dict__
    for name in reversed(list(variables)):
        # Destructors may still need the script's modules, functions and classes.
        if not isinstance(variables.get(name), (types.ModuleType, types.FunctionType, type)):
            variables.pop(name, None)
    # What a class, another module or a cycle still holds gets no destructor call.
    objects = gc.get_objects()
    _call_on(objects, _IOBase, "flush")
    for module_name, class_name in ARCHIVE_CLASSES:
        _call_on(objects, getattr(sys.modules.get(module_name), class_name, ()), "close")
    _call_on(objects, _IOBase, "flush")


def _call_on(objects, kind, method):
    for each in objects:
        if issubclass(type(each), kind):
            try:
                getattr(each, method)()
            except (OSError, ValueError):
                pass
