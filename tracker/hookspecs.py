"""The hooks. Each is handed `register(name, factory)`; the factory is usually a class."""

from collections.abc import Callable
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("tracker")
hookimpl = pluggy.HookimplMarker("tracker")

Register = Callable[[str, Callable[..., Any]], None]


@hookspec
def register_readers(register: Register) -> None:
    """Models that answer prompts."""


@hookspec
def register_retrievers(register: Register) -> None:
    """Ways to rank a corpus for each question."""


@hookspec
def register_interventions(register: Register) -> None:
    """Arms to compare with the baseline."""


@hookspec
def register_scorers(register: Register) -> None:
    """Rules that call a prediction right or wrong."""


@hookspec
def register_importers(register: Register) -> None:
    """File formats of datasets and rankings."""


@hookspec
def register_commands(register: Register) -> None:
    """Click commands, and the `JobKind` classes that they queue."""
