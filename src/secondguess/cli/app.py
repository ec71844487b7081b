"""The commands as one Typer application, in which a command may take a dataclass of flags."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import secondguess as sg
from secondguess.cli import commands
from secondguess.runtime.errors import without_passwords
from secondguess.runtime.version import VERSION


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass argument as its fields, and hand the command the dataclass."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }

    @wraps(command)
    def flat(**flags: Any) -> None:
        grouped = {
            name: group(**{field.name: flags.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**flags, **grouped)

    flags = [
        flag.replace(kind=flag.KEYWORD_ONLY)
        for name, own in parameters.items()
        for flag in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [own]
        )
    ]
    flat.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    flat.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return flat


def find_commands() -> dict[str, Callable[..., None]]:
    """In the order of the exports, where each has a function of the same name."""
    names = (f"{commands.__name__}.{module.name}" for module in iter_modules(commands.__path__))
    found = {name: x for module in names for name, x in vars(import_module(module)).items()}
    return {name: found[name] for name in sg._EXPORTS if inspect.isfunction(found.get(name))}


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """An error of usage quotes the arguments, among which there may be an address."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                vars(error)["message"] = without_passwords(message)
            raise


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer has no flag whose value may be left out, as that of --embed may."""
        pairs = zip(args, [*args[1:], "-"], strict=False)
        filled = [f"{x}=" if x == "--embed" and after.startswith("-") else x for x, after in pairs]
        return super().parse_args(ctx, filled)


def make_app() -> typer.Typer:
    app = typer.Typer(
        name="secondguess",
        cls=_Commands,
        callback=_root,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, command in find_commands().items():
        app.command(name, cls=_Command)(with_flag_groups(command))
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
