import pytest

from compactd_workers.summarizers import Breaker


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def opened(clock):
    breaker = Breaker(clock, pause=60)
    for _ in range(3):
        assert breaker.allow()
        breaker.failed()
    return breaker


def test_only_failures_in_a_row_open_it(clock):
    breaker = Breaker(clock)
    for report in (breaker.failed, breaker.failed, breaker.succeeded, breaker.failed, breaker.failed):
        report()
    assert breaker.state == "closed" and breaker.allow()


def test_after_the_pause_one_probe_passes_and_its_success_closes_it(opened, clock):
    clock.now = 59
    assert (opened.allow(), opened.state, opened.retry_after) == (False, "open", 1)
    clock.now = 60
    assert (opened.allow(), opened.allow(), opened.state) == (True, False, "probing")
    opened.succeeded()
    assert (opened.allow(), opened.allow(), opened.state) == (True, True, "closed")


def test_a_failed_probe_opens_it_for_another_pause(opened, clock):
    clock.now = 60
    assert opened.allow()
    clock.now = 70
    opened.failed()
    assert (opened.allow(), opened.state, opened.retry_after) == (False, "open", 60)


def test_a_probe_that_never_reports_is_followed_by_another(opened, clock):
    for clock.now in (60, 120):
        assert opened.allow() and not opened.allow()
