"""The command group: global options, plugins' commands, and errors without tracebacks."""

import atexit
import gc
import logging
from pathlib import Path
from typing import Any

import click

from tracker import __version__
from tracker.commands import data, experiments, inspect, results, studies, work
from tracker.current import registry_of
from tracker.errors import TrackerError
from tracker.terminal import log_to_stderr, printable


class Group(click.Group):
    def __call__(self, *args: Any, **options: Any) -> Any:
        # As a program: by default the collector spends a fifth of a short command, and more of an
        # import, on objects that stay.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *registry_of(ctx).entries["command"]})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        entry = registry_of(ctx).entries["command"].get(cmd_name)
        return entry.factory if entry and isinstance(entry.factory, click.Command) else None

    def invoke(self, ctx: click.Context) -> Any:
        log_to_stderr(logging.DEBUG if ctx.params["debug"] else logging.INFO)
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if any(error.option_name in each.opts for each in self.params):
                example = f"{ctx.command_path} {error.option_name} ... {ctx.invoked_subcommand} ..."
                advice = f"{error.option_name} goes before the command: {example}"
                raise click.UsageError(advice, ctx) from error
            raise
        except BrokenPipeError:
            raise
        except (TrackerError, OSError) as error:
            if ctx.params["debug"]:
                raise
            raise click.ClickException(printable(str(error))) from error
        except KeyboardInterrupt:
            click.echo("\nStopped. What was finished is saved; the same command resumes.", err=True)
            ctx.exit(130)


@click.group("tracker", cls=Group, epilog="Example: tracker run --reader smolvlm --k 5")
@click.option("--db", metavar="URL_OR_PATH", help="Else TRACKER_DB, else ./tracker.db.")
@click.option(
    "--plugin",
    multiple=True,
    is_eager=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A Python file of your own plugins. Repeatable.",
)
@click.option("--debug", is_flag=True, help="Show tracebacks.")
@click.version_option(__version__)
def main(db: str | None, plugin: tuple[Path, ...], debug: bool) -> None:
    """Does a model's answer depend on where the evidence sits in its prompt?"""


for module in (data, experiments, inspect, results, studies, work):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)
