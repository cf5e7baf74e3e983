"""Shell completion for the values of options: plugins, and what the database holds."""

from collections.abc import Callable, Iterable

import click

from tracker.current import current_tracker, registry_of
from tracker.errors import TrackerError

Complete = Callable[[click.Context, click.Parameter, str], list[str]]


def _among(names: Callable[[click.Context], Iterable[str]]) -> Complete:
    def complete(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        try:
            with ctx.scope(cleanup=False):
                # The shell takes each line for a suggestion, and could expand what is not a word.
                return [name for name in names(ctx) if name.startswith(typed) and _is_word(name)]
        except TrackerError:
            return []

    return complete


def _is_word(name: str) -> bool:
    return all(each.isalnum() or each in "-_./" for each in name)


def plugins(kind: str) -> Complete:
    return _among(lambda ctx: registry_of(ctx).entries[kind])


experiments = _among(lambda ctx: (each["name"] for each in current_tracker().experiments()))
datasets = _among(lambda ctx: (each["name"] for each in current_tracker().datasets()))
