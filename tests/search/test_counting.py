"""How a number of models is printed."""

from bayesvs.search.counting import describe_count


def test_a_count_keeps_one_digit_before_the_point_at_any_size():
    assert describe_count(2**20) == "1,048,576"
    assert describe_count(99_990_000_000_000) == "1.00e+14"
    assert describe_count(2**20_000) == "3.98e+6020"
