"""The commands as one Typer application."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

import typer

import secondguess as sg
from secondguess.cli import commands
from secondguess.cli.flag_groups import with_flag_groups
from secondguess.runtime.version import VERSION


def command_names() -> list[str]:
    """In the order of the exports, where each has a function of the same name."""
    names = {module.name for module in iter_modules(commands.__path__)}
    return [name for name in sg._EXPORTS if name in names]


def make_app() -> typer.Typer:
    app = typer.Typer(
        name="secondguess",
        callback=_root,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in command_names():
        app.command(name)(
            with_flag_groups(getattr(import_module(f"secondguess.cli.commands.{name}"), name))
        )
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"secondguess {VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train a model on a table as it comes, ship it, watch it on new rows, and correct it."""
