"""Finding plugins, and building one from what the user typed."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Generic, TypeVar

import pluggy

from tracker import hookspecs, kinds, sources
from tracker.errors import PluginError, TrackerError, describe
from tracker.hashing import digest
from tracker.options import bind, parameters, split_spec, unknown

log = logging.getLogger(__name__)
P = TypeVar("P", bound=kinds.Plugin)

BUILT_IN = "built-in"
KINDS: dict[type[kinds.Plugin], str] = {
    kinds.Reader: "reader",
    kinds.Retriever: "retriever",
    kinds.Intervention: "intervention",
    kinds.Scorer: "scorer",
    kinds.Importer: "importer",
    kinds.JobKind: "job",
}


@dataclass(frozen=True)
class Entry:
    factory: Callable[..., Any]
    origin: str
    code: str
    """A hash of a user's source, so that an edit makes a new plugin. Built-ins have versions."""

    @property
    def summary(self) -> str:
        return (self.factory.__doc__ or "").strip().partition("\n")[0]


@dataclass(frozen=True)
class Built(Generic[P]):
    spec: str
    plugin: P
    code: str
    key: str
    """A hash of name, options, version, local files and code."""


class Registry:
    def __init__(self, files: Iterable[str | Path] = ()) -> None:
        self.files = [Path(file).resolve() for file in files]
        self.entries: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
        points = metadata.entry_points(group="tracker")
        # Built-ins go first, so that nothing else can take their names.
        for point in sorted(points, key=lambda each: (not _is_built_in(each), each.name)):
            origin = BUILT_IN if _is_built_in(point) else f"package {point.module}"
            self._add(origin, partial(_load_entry_point, point))
        for file in self.files:
            self._add(str(file), partial(sources.load_file, file))

    def build(self, base: type[P], spec: str, options: Mapping[str, Any] | None = None) -> Built[P]:
        kind = KINDS[base]
        name, typed = split_spec(spec)
        entry = self.entries[kind].get(name)
        if entry is None:
            raise unknown(kind, name, self.entries[kind])
        arguments = bind(name, entry.factory, {**typed, **(options or {})})
        try:
            plugin = entry.factory(**arguments)
        except Exception as error:
            raise TrackerError(f"{kind} {name}: {describe(error)}") from error
        if not isinstance(plugin, base):
            raise PluginError(f"{kind} {name} must be a subclass of tracker.{base.__name__}")
        key = digest(name, arguments, plugin.version, plugin.files_stamp(), entry.code)
        return Built(spec, plugin, entry.code, key)

    def listing(self) -> list[tuple[str, str, str, str, str]]:
        """Kind, name, origin, options with their defaults, and the docstring's first line."""
        rows = []
        for kind in (*KINDS.values(), "command"):
            for name, entry in sorted(self.entries[kind].items()):
                accepted = {} if kind == "command" else parameters(entry.factory)
                options = ", ".join(
                    f"{key}={'(required)' if each.default is each.empty else each.default}"
                    for key, each in accepted.items()
                )
                rows.append((kind, name, entry.origin, options, entry.summary))
        return rows

    def _add(self, origin: str, load: Callable[[], tuple[object, str]]) -> None:
        """Register all that one module offers, or nothing of it."""
        found: dict[tuple[str, str], Entry] = {}
        try:
            module, code = load()

            def register(kind: str, name: str, factory: Callable[..., Any]) -> None:
                if kind == "command" and isinstance(factory, type):
                    kind = "job"
                if taken := self.entries[kind].get(name) or found.get((kind, name)):
                    raise PluginError(f"the {kind} name {name!r} is taken ({taken.origin})")
                found[kind, name] = Entry(factory, origin, code)

            manager = pluggy.PluginManager("tracker")
            manager.add_hookspecs(hookspecs)
            manager.register(module)
            manager.check_pending()
            for kind in ("reader", "retriever", "intervention", "scorer", "importer", "command"):
                getattr(manager.hook, f"register_{kind}s")(register=partial(register, kind))
            if not found:
                raise PluginError("it registers nothing; a hook needs @tracker.hookimpl above it")
        except Exception as error:
            log.warning("Plugin %s failed to load: %s", origin, describe(error))
            return
        for (kind, name), entry in found.items():
            self.entries[kind][name] = entry


def overrides(plugin: kinds.Plugin, base: type, method: str) -> bool:
    return getattr(type(plugin), method) is not getattr(base, method)


def _is_built_in(point: metadata.EntryPoint) -> bool:
    return point.module.partition(".")[0] == "tracker_plugins"


def _load_entry_point(point: metadata.EntryPoint) -> tuple[object, str]:
    module = point.load()
    package = point.module.partition(".")[0]
    return module, "" if _is_built_in(point) else sources.hash_package(package)
