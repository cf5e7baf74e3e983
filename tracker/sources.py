"""Loading a user's plugin code, with a hash of all of it, so that any edit makes a new plugin."""

import ast
import hashlib
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path

from tracker.hashing import digest


def load_file(file: Path) -> tuple[object, str]:
    """It can import its neighbours, as a script can."""
    files = _with_neighbours(file)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    # A notebook may hold a neighbour from before its last edit.
    for name in _own_modules(files - {file}, file.parent):
        sys.modules.pop(name, None)
    # Compiled from the source each time: cached bytecode can outlive an edit within one second.
    module = types.ModuleType(f"tracker_plugin_{digest(str(file))}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    return module, _hash_files(files)


def hash_package(name: str) -> str:
    package = sys.modules[name]
    folders = getattr(package, "__path__", ())
    files = [file for folder in folders for file in Path(folder).rglob("*.py")]
    return _hash_files(files or [Path(package.__file__ or "")])


def _with_neighbours(file: Path) -> set[Path]:
    """The file and what it imports from its folder: at any depth, inside functions too."""
    found, waiting = {file}, [file]
    while waiting:
        for module in _imported(waiting.pop(), file.parent):
            for path in {Path(f"{module}.py"), module / "__init__.py"} - found:
                if path.is_file():
                    found.add(path)
                    waiting.append(path)
    return found


def _imported(path: Path, root: Path) -> Iterator[Path]:
    """Where each module that this source names would lie, and each package on the way to it."""
    for node in ast.walk(ast.parse(path.read_bytes(), path)):
        if isinstance(node, ast.Import):
            start, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = path.parents[node.level - 1] if node.level else root
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for parts in (name.split(".") for name in names):
            if parts[0] != "tracker":  # a checkout's own source is no part of a plugin in it
                yield from (start.joinpath(*parts[: end + 1]) for end in range(len(parts)))


def _own_modules(files: Iterable[Path], root: Path) -> Iterator[str]:
    for file in files:
        yield ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


def _hash_files(files: Iterable[Path]) -> str:
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(files)])
