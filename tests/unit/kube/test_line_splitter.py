from itertools import combinations_with_replacement

from scheduler.kube.watch import LineSplitter

LINES = [b'{"a":"x\\ny"}', '{"é":"\u2028"}'.encode(), b"1"]
STREAM = b"%s\n\n%s\n%s\n" % (*LINES,)


def split(chunks):
    splitter = LineSplitter()
    return [line for chunk in chunks for line in splitter.feed(chunk)]


def test_lines_are_the_same_wherever_two_cuts_fall():
    for first, second in combinations_with_replacement(range(len(STREAM) + 1), 2):
        assert split([STREAM[:first], STREAM[first:second], STREAM[second:]]) == LINES


def test_one_byte_at_a_time():
    assert split(bytes([byte]) for byte in STREAM) == LINES


def test_a_line_that_is_cut_short_is_never_given():
    assert split([STREAM, b'{"type":', b'"ADDED"']) == LINES


def test_a_line_of_many_megabytes():
    assert split([b"x" * 4096] * 2000 + [b"\n"]) == [b"x" * 4096 * 2000]
