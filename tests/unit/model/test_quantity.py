import pytest

from scheduler.model.quantity import BadQuantity, in_units, readable, show, thousandths


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("100m", 100),
        ("0.25", 250),
        (".5", 500),
        ("5.", 5000),
        ("+2", 2000),
        (2, 2000),
        (0.1, 100),
        ("0.0001", 1),
        ("1n", 1),
        ("1500u", 2),
        ("129e6", 129_000_000_000),
        ("1E3", 1_000_000),
        ("1E", 10**21),
        ("0.5Gi", 2**29 * 1000),
        ("9223372036854775807", (2**63 - 1) * 1000),
        ("100Ei", 100 * 2**60 * 1000),
        ("1e-999999999", 1),
    ],
)
def test_quantities_are_read_exactly_and_rounded_up(text, expected):
    assert thousandths(text) == expected


@pytest.mark.parametrize(
    "text", ["", "1 Gi", "1GB", "1K", "1gi", "Mi", "1e", "1e1.5", "1,5", "0x10", "\u0661", "9" * 999]
)
def test_what_the_server_would_refuse_is_refused(text):
    with pytest.raises(BadQuantity, match="is not a quantity"):
        thousandths(text)


def test_a_vast_exponent_is_not_worked_out():
    assert 2**1000 < thousandths("1e999999999") < 10**2000


def test_only_cpu_is_counted_in_thousandths():
    assert (in_units("cpu", 1500), in_units("memory", 1500)) == (1500, 2)


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 1500, "1500m"),
        ("cpu", 2000, "2"),
        ("memory", 3 << 30, "3Gi"),
        ("memory", 10**9, "1G"),
        ("memory", 1025, "1025"),
        ("memory", 0, "0"),
        ("example.com/gpu", 1024, "1024"),
    ],
)
def test_amounts_are_shown_exactly(resource, amount, text):
    assert show(resource, amount) == text


@pytest.mark.parametrize(
    ("resource", "amounts", "texts"),
    [
        ("cpu", (6000, 5700, 8000), "6 5.7 8"),
        ("cpu", (10_000, 1, 0), "10 0.001 0"),
        ("cpu", (250, 0, 940), "250m 0 940m"),
        ("memory", (600 << 30, 524032 << 20, 768 << 30), "600Gi 511.75Gi 768Gi"),
        ("memory", (512 << 20, 0, 16 << 30), "0.5Gi 0 16Gi"),
        ("memory", (128 << 20, 900 << 20), "128Mi 900Mi"),
        ("memory", (16 << 30, (16 << 30) - (1 << 20)), "16Gi 15.999Gi"),
        ("memory", (1 << 20, 64 << 30), "0.001Gi 64Gi"),
        ("storage", (20 << 40, 512 << 30), "20Ti 0.5Ti"),
        ("memory", (10**30, 1 << 30), "1e30 or more 1Gi"),
        ("example.com/gpu", (2048, 1), "2048 1"),
    ],
)
def test_the_amounts_of_a_sentence_share_a_unit(resource, amounts, texts):
    assert " ".join(readable(resource, *amounts)) == texts


def test_a_limit_is_never_rounded_up():
    assert readable("memory", 2047 << 20, 4 << 30, round_down=True) == ["1.99Gi", "4Gi"]
