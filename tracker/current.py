"""The tracker of the command that is running, as its `--db` and `--plugin` options define it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import click

    from tracker.api import Tracker
    from tracker.registry import Registry


def registry_of(ctx: click.Context) -> Registry:
    from tracker.registry import Registry

    if "tracker.registry" not in ctx.meta:
        ctx.meta["tracker.registry"] = Registry(ctx.find_root().params.get("plugin") or ())
    registry: Registry = ctx.meta["tracker.registry"]
    return registry


def current_tracker() -> Tracker:
    """For use inside a click command, a plugin's too."""
    import click

    from tracker.api import Tracker

    root = click.get_current_context().find_root()
    if root.obj is None:
        root.obj = root.with_resource(Tracker(root.params["db"], lambda: registry_of(root)))
    opened: Tracker = root.obj
    return opened
