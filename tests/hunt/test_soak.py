from hunt import soak
from hunt.soak import Usage


def test_a_short_soak_answers_rightly_and_leaves_nothing(postgresql):
    assert [each.queries for each in soak.stages([postgresql], threads=2, queries=40)] == [*range(4, 41, 4)]


def test_growth_counts_only_after_the_first_stages():
    usages = [Usage(0, 100 * min(stage, 2), 10 * stage, 5) for stage in range(1, 10)]
    assert soak.growth(usages) == {"megabytes": 1, "descriptors": 3, "threads": 1}
