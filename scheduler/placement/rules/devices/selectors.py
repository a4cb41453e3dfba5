"""CEL selectors, each evaluated once for each device that it can tell from the others."""

import re
from collections import Counter
from collections.abc import Callable, Hashable
from functools import lru_cache
from math import prod
from typing import Any

from scheduler.model.devices import ATTRIBUTES, CAPACITY, Device, Value
from scheduler.placement.rules.devices import cel_values

MAX_LENGTH = 10 * 1024  # The API server's limit.
MAX_GROWTH = 10_000
_RESULTS_KEPT = 100_000

_TOKEN = re.compile(
    r"""//[^\n]*
    | [bB]?[rR][bB]?(?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"\n]*"|'[^'\n]*')
    | [bB]?(?:"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')
    | \d*\.\d+(?:[eE][+-]?\d+)? | \d+[eE][+-]?\d+ | \w+ | && | \|\| | [<>=!]= | \S""",
    re.VERBOSE | re.DOTALL,
)
# In tokens joined by spaces: a read of the driver, or of one property whose name is spelled out.
_PLAIN_READ = re.compile(
    r"""device \. driver|device \. (?:attributes|capacity) \[ (?:"[\w.-]*"|'[\w.-]*'|device \. driver) \]"""
    r""" (?:\. (?:\? )?(\w+)\b(?! \()|\[ (?:\? )?["'](\w+)["'] \])"""
)
_BINDING = re.compile(r"\b(?:bind|map|optMap|optFlatMap|filter|all|exists|exists_one) \( (\w+) ,")


class SelectorError(Exception):
    """A selector cannot be compiled, or has no answer for a device."""


class Selector:
    def __init__(self, expression: str) -> None:
        self._results: dict[Hashable, bool | str] = {}
        self._names: frozenset[str] | None = None  # The only properties that it reads, if that is plain to see.
        self.error = ""  # Why it cannot be compiled.
        try:
            self._matches = self._compile(expression)
        except (RuntimeError, SelectorError) as fault:
            self.error = _first_line(fault)

    def known(self, device: Device) -> bool | str | None:
        """What `evaluate` has answered for a device that looks the same to this selector, if anything."""
        return self._results.get(self._key(device))

    def evaluate(self, device: Device) -> bool | str:
        """Whether the device matches, or else the error."""
        result: bool | str
        try:
            result = self.error or self._matches(_cel_device(device))
        except (RuntimeError, ValueError) as fault:
            result = _first_line(fault)
        if len(self._results) >= _RESULTS_KEPT:
            self._results.clear()
        self._results[self._key(device)] = result
        return result

    def _key(self, device: Device) -> Hashable:
        names, properties = self._names, device.properties
        if names is None:
            return device.id.driver, device.is_shareable, *properties, *properties.values()
        return device.id.driver, *[item for item in properties.items() if item[0].name in names]

    def _compile(self, expression: str) -> Callable[[dict[str, Any]], bool]:
        if len(expression.encode()) > MAX_LENGTH:
            raise SelectorError(f"it is longer than {MAX_LENGTH} bytes")
        try:
            from scheduler.placement.rules.devices.cel_environment import check_expression, compile_expression
        except ModuleNotFoundError as fault:
            raise SelectorError(
                "device selectors are unavailable: they need cel-expr-python, which installs on Python 3.11 to 3.14"
            ) from fault

        check_expression(expression)
        words = tokens(expression)
        if _growth(words) > MAX_GROWTH:
            raise SelectorError(f"it could copy a value more than {MAX_GROWTH} times")
        text = " ".join(words)
        if not re.search(r"\bdevice\b", _PLAIN_READ.sub("", text)):
            self._names = frozenset(name for names in _PLAIN_READ.findall(text) for name in names)
        return compile_expression(" ".join(_with_empty_domains(words)))


selector = lru_cache(maxsize=128)(Selector)


def tokens(expression: str) -> list[str]:
    return [token for token in _TOKEN.findall(expression) if not token.startswith("//")]


def _with_empty_domains(words: list[str]) -> list[str]:
    """In Kubernetes an unknown domain is an empty map, and not an error. The library's maps can have no default."""
    result, closers = [], []
    for index, word in enumerate(words):
        if word == "[":
            is_domain = words[max(index - 3, 0) : index] in (["device", ".", ATTRIBUTES], ["device", ".", CAPACITY])
            is_optional = words[index + 1] == "?"
            result.append("[?" if is_domain and not is_optional else word)
            closers.append("]" if not is_domain else "].or(optional.of({}))" if is_optional else "].orValue({})")
        else:
            result.append(closers.pop() if word == "]" else word)
    return result


def _growth(words: list[str]) -> int:
    """A rough bound on how many copies of a value the expression can make.

    The library bounds iterations, but not a string that is doubled again and again. The API server refuses such a
    selector by its estimated cost, but a file can hold one.
    """
    bindings = Counter(_BINDING.findall(" ".join(words)))
    neighbours = zip(words, words[1:], words[2:], strict=False)
    copies = Counter(
        word
        for before, word, after in neighbours
        if word in bindings and ("+" in (before, after) or (before in "[,:" and after in "],}"))
    )
    growth = prod(max(uses // bindings[name], 2) ** min(bindings[name], uses // 2) for name, uses in copies.items())
    for index, word in enumerate(words):
        if word in ("replace", "join"):
            inserted = "".join(words[index + 4 : index + 5] if word == "replace" else words[index + 2 : index + 3])
            growth *= len(inserted) - 1 if inserted.endswith(("'", '"')) else 64
    return int(growth)


def _cel_device(device: Device) -> dict[str, Any]:
    found: dict[str, Any] = {
        "driver": device.id.driver,
        "allowMultipleAllocations": device.is_shareable,
        ATTRIBUTES: {},
        CAPACITY: {},
    }
    for (section, domain, name), value in device.properties.items():
        found[section].setdefault(domain, {})[name] = _cel_value(value)
    return found


@lru_cache(maxsize=1024)
def _cel_value(value: Value) -> object:
    if isinstance(value.content, tuple):
        return [_cel_value(item) for item in value.members()]
    if value.type == "quantity":
        return cel_values.quantity(str(value.content))
    return cel_values.semver(str(value.content)) if value.type == "version" else value.content


def _first_line(fault: Exception) -> str:
    """Without the library's status code, and its picture of where the fault is."""
    return re.sub(r"^(?:[A-Z_]+: )+(?:<input>:)?| \(in container ''\)| \[[A-Z_]+\]$", "", str(fault).partition("\n")[0])
