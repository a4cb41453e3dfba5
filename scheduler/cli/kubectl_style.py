"""How kubectl's users write flags: `--force=true`, `--dry-run=client`, `1m30s`, and `-n` before the command."""

import re
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from scheduler.model.errors import UserError

SERVER_DRY_RUN = "--server-dry-run"
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "": 1}
_PART = re.compile(rf"([0-9]+\.?[0-9]*|\.[0-9]+)({'|'.join(filter(None, _UNITS))}|\Z)")
_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")
_LEADING_FLAG = re.compile(r"(?:-n|--(?:kubeconfig|context|namespace|as|as-group|as-uid|request-timeout)(?![^=]))(.*)")


class KubectlStyleGroup(TyperGroup):
    """The flags that choose a cluster, a user and a namespace may stand before the command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = 0
        while end < len(args) and (flag := _LEADING_FLAG.fullmatch(args[end])):
            end += 1 if flag[1] else 2
        if 0 < end < len(args) and args[end] in self.commands:
            args = [args[end], *args[:end], *args[end + 1 :]]
        elif end:  # There is no command yet, or an unknown one.
            args = args[end:]
        return super().parse_args(ctx, args)


class KubectlStyleCommand(TyperCommand):
    """A switch may be given a value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = {name: it for it in self.params if isinstance(it, TyperOption) for name in it.opts}
        words: list[str] = []
        is_value = False
        for word in args:
            name, has_value, value = word.partition("=")
            option = None if is_value else options.get(name)
            words += _switched(name, value) if option and option.is_flag and has_value else [word]
            is_value = bool(option and not option.is_flag and not has_value)
        if SERVER_DRY_RUN in words and SERVER_DRY_RUN not in options:
            raise UserError("only drain has --dry-run=server")
        return super().parse_args(ctx, words)


def _switched(name: str, value: str) -> list[str]:
    meanings = dict.fromkeys(_TRUE, [name]) | dict.fromkeys(_FALSE, list[str]())  # noqa: RUF024
    if name == "--dry-run":
        meanings |= {"client": [name], "server": [name, SERVER_DRY_RUN], "none": []}
    if value.lower() not in meanings:
        raise UserError(
            f"{name}={value}: expected {'client, server or none' if name == '--dry-run' else 'true or false'}"
        )
    return meanings[value.lower()]


def parse_duration(flag: str, text: str) -> float:
    if not re.fullmatch(f"(?:{_PART.pattern})+", text):
        raise UserError(f"{flag} {text!r}: expected seconds, or a duration such as 500ms, 90s, 5m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
