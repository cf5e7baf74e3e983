"""The tracker of the command that is running, as its `--db` and `--plugin` options define it."""

from __future__ import annotations

import shlex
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


def program() -> str:
    """How the user would start the next command. A URL is not repeated: it may hold a password."""
    import click

    root = click.get_current_context().find_root()
    name, db = root.info_name or "tracker", root.params["db"]
    words = ["python", name] if name.endswith(".py") else [name]
    words += ["--db", "URL" if "://" in db else db] if db else []
    words += [word for file in root.params["plugin"] for word in ("--plugin", str(file))]
    return shlex.join(words)
