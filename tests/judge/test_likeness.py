"""When the target branch's runs excuse a failure, on numbers alone."""

from dataclasses import replace

import pytest

from bot.judge.check import Evidence, conclude
from bot.judge.likeness import fails_alike, likeness, with_target
from tests.judge.test_boundaries import A, judged

GOLDEN = [10, 10, 10]
GOOD, BAD, WORSE = GOLDEN, [12, 12, 12], [15, 15, 15]
NOISY = [[level] * 3 for level in (12.2, 10, 11.5, 9.2, 10.8, 9.7)]


def check_of(result):
    return conclude(Evidence(A, [result], has_numbers=True))


def check(run, golden=GOLDEN, **rule):
    return check_of(judged(golden, run, **rule))


@pytest.mark.parametrize(
    ("ours", "target", "kind"),
    [
        (BAD, [BAD, GOOD], "inherited"),
        (BAD, [GOOD, BAD], "unlike"),
        (WORSE, [BAD], "unlike"),
        (BAD, NOISY, "flaky"),
        (WORSE, NOISY, "unsteady"),
        ([7, 7, 7], NOISY, "unsteady"),
        (BAD, NOISY[1:5], "unlike"),
        (BAD, [GOOD, WORSE, GOOD, [11] * 3, GOOD, GOOD], "unlike"),
        (BAD, [[n] * 3 for n in (10, 15, 10.05, 9.9, 11, 10.1, 9.95)], "unsteady"),
        (BAD, [[n] * 3 for n in (13, 12.5, 11.5, 11, 10.5, 10)], "unlike"),
        (BAD, [[n] * 3 for n in (12.1, 11.9, 12.05, 11.95, 12.15)], "inherited"),
        ([12.4] * 3, [BAD, BAD], "unlike"),
        (BAD, [[12], BAD], "unlike"),
        (BAD, [BAD, [12], BAD], "inherited"),
    ],
)
def test_each_likeness(ours, target, kind):
    assert likeness(check(ours), [check(run) for run in target]).kind == kind


def test_a_failure_against_another_golden_excuses_nothing():
    assert likeness(check(BAD), [check(BAD, golden=[9, 9, 9])]).kind == "unlike"


@pytest.mark.parametrize(("their_leak", "kind"), [(None, "unsteady"), (1.0, "flaky")])
def test_a_leak_is_noise_only_if_the_target_leaks_too(their_leak, kind):
    ours, theirs = (check_of(replace(judged(GOLDEN, BAD), leak=n)) for n in (1.0, their_leak))
    assert likeness(ours, [theirs, *map(check, NOISY[1:])]).kind == kind


def test_two_runs_that_sit_on_the_golden_but_past_a_bound_fail_alike():
    assert fails_alike(judged(GOLDEN, GOLDEN, max=9), check(GOLDEN, max=9))


@pytest.mark.parametrize(("rule", "value"), [({}, 13), ({"reduce": "mean"}, 14), ({"max": 11}, 18)])
def test_the_targets_value_is_taken_as_ours_was(rule, value):
    ours = judged(GOLDEN, [10, 16, 10], **rule)
    assert with_target(ours, [check([11, 13, 18], **rule)]).on_target == value


def test_a_target_that_lacks_our_worst_step_has_no_value():
    assert with_target(judged(GOLDEN, [10, 10, 16]), [check([11, 13])]).on_target is None


def test_a_target_run_that_is_an_error_excuses_nothing():
    unread = conclude(Evidence(A, [judged(GOLDEN, BAD)], error="The file is damaged."))
    assert likeness(check(BAD), [unread]).kind == "unlike"


def test_a_resume_check_is_inherited_although_its_first_runs_differ_a_little():
    resumed = replace(check(BAD), golden=None)
    assert likeness(resumed, [check(BAD, golden=[10, 10, 10.1])]).kind == "inherited"


def test_a_target_run_that_lacks_the_metric_does_not_fail_alike():
    assert not fails_alike(judged(GOLDEN, BAD), check_of(judged(GOLDEN, BAD, "other")))


def as_one_number(result):
    return replace(result, curve=None)


@pytest.mark.parametrize(("golden", "kind"), [(10, "inherited"), (9, "unlike")])
def test_one_number_is_inherited_only_against_the_same_golden(golden, kind):
    ours, theirs = (check_of(as_one_number(judged([g], [12]))) for g in (10, golden))
    assert likeness(ours, [theirs]).kind == kind


@pytest.mark.parametrize("ours_has_curve", [False, True])
def test_a_curve_and_one_number_are_compared_by_the_number(ours_has_curve):
    curve = judged(GOLDEN, BAD)
    ours, theirs = (
        (curve, as_one_number(curve)) if ours_has_curve else (as_one_number(curve), curve)
    )
    assert fails_alike(ours, check_of(theirs))


def test_a_failing_curve_gets_the_band_of_the_targets_runs():
    band = with_target(judged(GOLDEN, WORSE), [check(BAD), check(GOOD)]).curve.band
    assert [list(edge) for edge in band] == [GOOD, BAD]


def test_a_passing_curve_gets_no_band():
    assert with_target(judged(GOLDEN, GOOD), [check(BAD)]).curve.band is None


@pytest.mark.parametrize(("their_leak", "alike"), [(None, False), (1.0, True)])
def test_a_leak_fails_alike_only_with_a_leak(their_leak, alike):
    ours, theirs = (replace(judged(GOLDEN, BAD), leak=leak) for leak in (1.0, their_leak))
    assert fails_alike(ours, check_of(theirs)) == alike


def test_a_failure_within_the_bound_does_not_excuse_one_past_it():
    assert not fails_alike(judged(GOLDEN, [12.1] * 3, max=12), check(BAD, max=12))


def test_a_higher_peak_between_the_goldens_steps_is_not_excused():
    assert not fails_alike(judged(GOLDEN, [*GOLDEN, 30], max=11), check([*GOLDEN, 12], max=11))


@pytest.mark.parametrize(
    ("ours", "is_base", "kind"),
    [(BAD, True, "lesser"), (BAD, False, "unlike"), ([12, 16, 12], True, "unlike")],
)
def test_a_lesser_failure_is_inherited_only_from_the_merge_base(ours, is_base, kind):
    assert likeness(check(ours), [check(WORSE)], is_base).kind == kind
