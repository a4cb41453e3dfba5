"""The search, against one that tries every device in order as kube-scheduler does."""

from itertools import combinations
from random import Random

from scheduler.placement.rules.devices.problem import Choice, Limits, Option, Problem, bits
from scheduler.placement.rules.devices.search import first_solution, is_solvable


def exhaustive(problem, chosen=()):
    if len(chosen) == len(problem.requests):
        return tuple(Choice(option.rank, devices) for option, devices in chosen)
    used = sum(devices for _, devices in chosen)
    for option in problem.requests[len(chosen)]:
        for devices in combinations(bits(option.candidates & ~used), option.amount):
            attempt = (*chosen, (option, sum(devices)))
            if meets_constraints(problem, attempt) and (found := exhaustive(problem, attempt)):
                return found
    return None


def meets_constraints(problem, chosen):
    for index, value_sets in enumerate(problem.value_sets):
        covered = sum(devices for option, devices in chosen if index in option.constraints)
        if covered and not any(covered & ~alike == 0 for alike in value_sets):
            return False
    return True


def random_problem(rng):
    def value_sets():
        values = [rng.randrange(3) for _ in range(8)]  # A device with 2 lacks the attribute.
        return tuple(sum(1 << place for place, value in enumerate(values) if value == wanted) for wanted in (0, 1))

    def option(rank):
        constraints = tuple(index for index in (0, 1) if rng.random() < 0.25)
        return Option(rank, rng.getrandbits(8) | rng.getrandbits(8), rng.randint(1, 4), constraints)

    requests = tuple(tuple(map(option, range(rng.randint(1, 3)))) for _ in range(rng.randint(1, 4)))
    return Problem(requests, (0,) * len(requests), (value_sets(), value_sets()))


def test_it_finds_the_solution_that_comes_first():
    solved = 0
    for seed in range(600):
        problem = random_problem(Random(seed))
        expected = exhaustive(problem)
        assert (is_solvable(problem), first_solution(problem)) == (expected is not None, expected), f"seed {seed}"
        solved += expected is not None
    assert 150 < solved < 500


def test_the_limit_of_32_devices_is_for_each_claim():
    twenty = (Option(0, 2**64 - 1, 20),)
    assert not is_solvable(Problem((twenty, twenty), claims=(0, 0)))
    assert is_solvable(Problem((twenty, twenty), claims=(0, 1)))


def test_one_device_too_few_is_seen_without_trying_every_order():
    assert is_solvable(Problem(((Option(0, 2**31 - 1, 1),),) * 32, claims=(0,) * 32)) is False


def test_a_search_that_would_take_too_long_gives_up():
    triples = tuple(0b111 << 3 * index for index in range(12))
    pairs = tuple((Option(0, 2**36 - 1, 2, (index,)),) for index in range(13))
    assert is_solvable(Problem(pairs, tuple(range(13)), (triples,) * 13)) is None


def test_the_search_in_order_finds_the_same():
    for seed in range(300):
        problem = random_problem(Random(seed))
        assert first_solution(problem._replace(limits=Limits())) == exhaustive(problem), f"seed {seed}"


def test_a_request_that_fails_by_itself_is_not_tried_after_every_earlier_choice():
    plain, parts = (1 << 24) - 1, 0b111 << 24
    two_of_three = Limits(left=(2,), counters=tuple((part, ((0, 1),)) for part in bits(parts)))
    requests = ((Option(0, plain, 8),), (Option(0, parts, 3),))

    assert is_solvable(Problem(requests, (0, 0), limits=two_of_three)) is False
