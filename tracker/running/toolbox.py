"""A worker's plugins: built as they were at `enqueue`, and loaded once."""

import json
import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tracker.errors import TrackerError, Unavailable, describe
from tracker.kinds import Plugin
from tracker.registry import KINDS, Built, P, Registry

T = TypeVar("T")


class Toolbox:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self._loaded: weakref.WeakValueDictionary[int, Plugin] = weakref.WeakValueDictionary()

    def build(self, base: type[P], spec: str, key: str, options: Any = None) -> Built[P]:
        try:
            built = self.registry.build(base, spec, options)
        except TrackerError as error:
            raise Unavailable(f"{error} Give `work` the --plugin that `enqueue` had.") from error
        if built.key != key:
            raise Unavailable(
                f"{KINDS[base]} {spec} has changed since it was enqueued. "
                "Enqueue again to run the new one, and `cancel` the old experiment."
            )
        return built

    def loaded(self, built: Built[P]) -> P:
        if id(built.plugin) not in self._loaded:
            _on_this_machine(built, built.plugin.load)
            self._loaded[id(built.plugin)] = built.plugin
        return built.plugin


def settings_of(built: Built[Any]) -> dict[str, Any]:
    return as_stored(_on_this_machine(built, built.plugin.settings))


def as_stored(values: Mapping[str, Any]) -> dict[str, Any]:
    """As they will come back from a JSON column."""
    return dict(json.loads(json.dumps(dict(values), default=str)))


def differences(stored: Mapping[str, Any], here: Mapping[str, Any]) -> str:
    keys = [key for key in {**stored, **here} if stored.get(key) != here.get(key)]
    return "; ".join(f"{key} was {stored.get(key)} and is {here.get(key)} here" for key in keys)


def _on_this_machine(built: Built[Any], step: Callable[[], T]) -> T:
    try:
        return step()
    except Exception as error:
        raise Unavailable(f"cannot load {built.spec}: {describe(error)}") from error
