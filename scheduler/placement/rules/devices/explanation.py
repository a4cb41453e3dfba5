"""Words for why a node cannot serve a pod's claims."""

import re
from collections import Counter
from collections.abc import Sequence

from scheduler.model.device_capacity import as_quantity
from scheduler.model.device_claims import MAX_DEVICES, Alternative, ClaimSpec
from scheduler.placement.rules.devices.inventory import DeviceGroup
from scheduler.placement.rules.devices.node_allocator import NodeAllocator
from scheduler.placement.rules.devices.problem import MAX_STEPS, bits
from scheduler.placement.rules.devices.search import is_solvable
from scheduler.placement.rules.devices.selectors import tokens

_QUOTED_LENGTH = 160
# These match tokens joined by spaces.
_PROPERTY = r"""device \. (?:attributes|capacity) \[ [^]]+ \] (?:\. |\[ ["'])(?P<name>\w+)(?:["'] \])?"""
_OPERAND = r"""\( (?:quantity|semver) \( ["'](?P<value>[\w.+-]+)["'] \) \)"""
_OPERATOR = r"(?P<operator>[<>=!]=|[<>])"
_COMPARISONS = [
    re.compile(rf"{_PROPERTY} \. compareTo {_OPERAND} {_OPERATOR} 0"),
    re.compile(rf"{_PROPERTY} \. (?P<operator>isGreaterThan|isLessThan) {_OPERAND}"),
    re.compile(rf"""{_PROPERTY} {_OPERATOR} (?P<value>\w+|"[^"]*"|'[^']*')"""),
]
_WORDS = {
    "==": "",
    "!=": "other than ",
    ">=": "of at least ",
    "<=": "of at most ",
    ">": "above ",
    "isGreaterThan": "above ",
    "<": "below ",
    "isLessThan": "below ",
}


def explain(allocator: NodeAllocator, subjects: Sequence[str], node_name: str) -> str:
    """`subjects` names each claim, and may name one for extended resources that this node does not need."""
    problem = allocator.problem
    if error := allocator.error():
        return "{} ({})".format(*error)
    if is_solvable(problem) is None:
        return f"podberth found no way to allocate the devices in {MAX_STEPS} steps, and gave up"
    for index, alternatives in enumerate(allocator.requests):
        if not is_solvable(problem.only(index, index + 1)):
            claim = problem.claims[index]
            spec, subject = allocator.specs[claim], subjects[claim]
            if len(spec.requests) > 1:
                subject += f", request {alternatives[0].name.partition('/')[0]},"
            wants = [f"{_need(item, spec)}; {node_name} {_offer(allocator, item)}" for item in alternatives]
            return f"{subject} needs {'; or else '.join(wants)}"
    wants = [
        f"{subject} needs " + " and ".join(" or ".join(_need(item, spec) for item in items) for items in spec.requests)
        for subject, spec in zip(subjects, allocator.specs, strict=False)
        if spec.requests
    ]
    return f"{'; '.join(wants)}; {node_name} has free devices for each request, but not for all together"


def describe(expression: str) -> str:
    """A selector in words, if it only compares properties with constants. Any other is quoted."""
    phrases = []
    for part in " ".join(tokens(expression)).split(" && "):
        if not (found := next(filter(None, (pattern.fullmatch(part) for pattern in _COMPARISONS)), None)):
            text = " ".join(expression.split())
            return f"`{text if len(text) <= _QUOTED_LENGTH else text[:_QUOTED_LENGTH] + '...'}`"
        phrases.append(f"{found['name']} {_WORDS[found['operator']]}{found['value']}")
    return " and ".join(phrases)


def _need(item: Alternative, spec: ClaimSpec) -> str:
    traits = [describe(expression) for expression in item.selectors]
    traits += [f"{as_quantity(amount)} of {name}" for name, amount in item.capacity]
    rules = [rule for rule in spec.constraints if item.is_among(rule.requests)]
    traits += [f"{'a different' if rule.is_distinct else 'the same'} {rule.attribute.name}" for rule in rules]
    return f"{item.count or 'all'} of class {item.class_name}" + (f" with {' and '.join(traits)}" if traits else "")


def _offer(allocator: NodeAllocator, item: Alternative) -> str:
    survey = allocator.surveys[item]
    if not survey.matching:
        return "has none" if any(group.devices for group in allocator.groups) else "has no devices"
    taken, lacking = allocator.taken_from(item), allocator.limits.lacking(item.capacity)
    free = survey.usable & ~taken & ~sum(lacking)
    others = Counter(
        "in use"
        if device & taken
        else f"short of {lacking[device]}"
        if device & survey.usable
        else _obstacle(allocator, item, *next(allocator.locate(device)))
        for device in bits(survey.matching & ~free)
    )
    offer = f"has {free.bit_count()} free"
    if others:
        offer += f" ({', '.join(f'{count} {obstacle}' for obstacle, count in others.items())})"
    amount = item.count or survey.matching.bit_count()
    if amount > MAX_DEVICES:
        return f"{offer}, and a claim can hold only {MAX_DEVICES}"
    if free.bit_count() < amount:
        return offer
    return f"{offer}, but not {amount} that {'can be had together' if allocator.problem.limits else 'are alike'}"


def _obstacle(allocator: NodeAllocator, item: Alternative, group: DeviceGroup, place: int) -> str:
    if not allocator.is_open(group):
        fault = f"lists {group.pool.duplicate} twice" if group.pool.duplicate else "lacks some of its slices"
        return f"in pool {group.pool.name}, which {fault}"
    if feature := group.devices[place].unsupported:
        return f"with {feature}, which podberth does not support"
    return f"with the taint {group.untolerated(place, item.tolerations)[0]}"
