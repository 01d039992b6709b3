import random
from dataclasses import replace

import pytest

from plait.algebra.costs import Costs, Work
from plait.catalog.costs.corrections import Observation, corrected
from plait.catalog.costs.cost_file import Learned

ASSUMED = Costs(startup=0, scan=1e-7, lookup=1e-6, join=1e-7, aggregate=1e-7, value=1e-7)
# Each is expected to take one second.
WORK = {
    "scan": Work(scanned=1e7),
    "lookup": Work(looked_up=1e6),
    "join": Work(joined=1e7),
    "aggregate": Work(aggregated=1e7),
}


def _seen(seconds, work=WORK["scan"], **changes):
    return replace(Observation(work, 1, True, 1, 0, 0, seconds, seconds), **changes)


def _transfer(seconds):
    return _seen(seconds, Work(), expected_rows=1e6, rows=1_000_000, columns=10, bytes=100_000_000)


def _after(observations, declared=()):
    learned = Learned()
    for seen in observations:
        learned = corrected(learned, seen, replace(ASSUMED, **learned.costs), ASSUMED, declared)
    return learned.costs


@pytest.mark.parametrize("kind", WORK)
def test_three_fetches_that_agree_move_their_class_as_far_as_the_mildest(kind):
    slow, fast = ([_seen(seconds, WORK[kind]) for seconds in times] for times in ((9, 3, 90), (0.1, 0.4, 0.3)))
    assert _after(slow[:2]) == {}
    assert _after(slow) == {kind: pytest.approx(getattr(ASSUMED, kind) * 3)}
    assert _after(fast) == {kind: pytest.approx(getattr(ASSUMED, kind) * 0.4)}


def test_steps_and_drift_are_bounded():
    assert _after([_seen(1e5)] * 3) == {"scan": pytest.approx(4e-7)}
    assert _after([_seen(1e5)] * 60) == {"scan": pytest.approx(64e-7)}


def test_a_slow_transfer_is_blamed_on_the_link_and_forgiven_when_it_recovers():
    assert _after([_transfer(11)] * 9) == {"byte": pytest.approx(1e-7, rel=0.01)}
    assert _after([_transfer(11)] * 9 + [_transfer(0.25)] * 9)["byte"] == 0


@pytest.mark.parametrize(
    "observations",
    [
        pytest.param([_seen(1.9), _seen(0.6)] * 3, id="near enough"),
        pytest.param([_seen(5), _seen(5), _seen(1)] * 3, id="not in a row"),
        pytest.param([_seen(5), _seen(0.1)] * 3, id="in both directions"),
        pytest.param([_seen(0.04, Work(scanned=1e3))] * 3, id="tiny"),
        pytest.param([_seen(0.01, Work(scanned=1e3), most_seconds=5)] * 3, id="tiny, but in a long queue"),
        pytest.param([_seen(5, rows=4)] * 3, id="misjudged rows"),
        pytest.param([_seen(5, is_estimated=False)] * 3, id="planned on guesses"),
        pytest.param([_seen(5, least_seconds=1.5)] * 3, id="overlapped by others"),
        pytest.param([_seen(9, WORK["scan"] + WORK["join"])] * 3, id="no dominant class"),
        pytest.param([_seen(5, bytes=20_000_000)] * 3, id="perhaps the link"),
        pytest.param([replace(_transfer(5), work=Work(scanned=5e6))] * 3, id="perhaps the server"),
    ],
)
def test_weak_evidence_changes_nothing(observations):
    assert _after(observations) == {}


def test_what_is_declared_is_not_learned():
    assert _after([_seen(5), _transfer(5)] * 3, declared={"scan", "byte"}) == {}


@pytest.mark.parametrize("seed", range(20))
def test_noisy_times_settle_near_the_truth_without_swinging(seed):
    chance = random.Random(seed)
    truth = 2 ** chance.uniform(-3, 5)
    fetches = [_seen(truth * chance.uniform(0.7, 1.4)) for _ in range(60)]
    path = [_after(fetches[:count]).get("scan", ASSUMED.scan) / ASSUMED.scan for count in range(61)]
    assert path == sorted(path, reverse=truth < 1)
    assert 0.4 < path[-1] / truth < 2.5
