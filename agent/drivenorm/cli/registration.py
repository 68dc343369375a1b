"""Adds functions to typer as commands, with their option groups expanded."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

Command = Callable[..., None]


def add_commands(app: typer.Typer, *commands: Command, section: str | None = None) -> None:
    """Each is named after its function, less a trailing underscore (`import_`)."""
    for command in commands:
        name = command.__name__.rstrip("_")
        app.command(name, rich_help_panel=section)(_expand_groups(command))


class SectionedHelp(TyperGroup):
    """Lists commands by section, as plain text.

    Typer shows sections only through rich, which is slow to import and reads brackets as markup.
    """

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        sections: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            summary = command.get_short_help_str(limit=200)
            section = getattr(command, "rich_help_panel", None) or "Commands"
            sections.setdefault(section, []).append((name.ljust(width), summary))
        for section, rows in sections.items():
            with formatter.section(section):
                formatter.write_dl(rows)


def _expand_groups(command: Command) -> Command:
    """A parameter whose type is a dataclass is an option group: each field is an option.

    Typer sees the command's own options and then the fields. The command receives the dataclass.
    """
    declared = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in declared if dataclasses.is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in declared if p.name not in groups]
    parameters += [field for group in fields.values() for field in group.values()]

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        filled = {
            name: group(**{field: values.pop(field) for field in fields[name]})
            for name, group in groups.items()
        }
        command(**values, **filled)

    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {p.name: p.annotation for p in parameters}
    return expanded
