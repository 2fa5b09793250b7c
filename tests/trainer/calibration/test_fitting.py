from types import SimpleNamespace

import numpy as np
import pytest

from edge_runtime.model.calibration import Policy
from edge_runtime.model.pipeline import Branch, Pipeline
from tests.embedders import random_embedder
from trainer.calibration.fitting import Qualities, as_guarded_as, fit_calibration, judge
from trainer.calibration.margin import least_margin
from trainer.calibration.second_opinion import fit_second_opinion
from trainer.calibration.trials import Trials

MODELS, CLAIMS, PAIRS = 200, 400, 40_000


def planted(seed):
    """Impostors score higher, and owners stand out less, as the claim gets shorter."""
    rng = np.random.default_rng(seed)

    def quality(count):
        seconds = np.exp(rng.uniform(0, 3, count))
        measures = [np.ones(count), rng.uniform(5, 40, count), rng.uniform(0.3, 2, count)]
        return (seconds * measures).T.astype(np.float32)

    qualities = Qualities(quality(MODELS), quality(CLAIMS))
    claims, models = np.divmod(np.arange(MODELS * CLAIMS), MODELS)
    is_target = rng.random(len(claims)) < 0.1
    brevity = qualities.claims[claims, 0] ** -0.5
    deviations = rng.normal(size=len(claims)) + 3 * is_target
    spread = np.exp(0.5 * brevity)
    trials = Trials(claims, models, is_target, models % 10, 0 * claims, 0 * claims)
    scores = 4 * brevity + spread * deviations
    return SimpleNamespace(
        scores=scores, trials=trials, quality=qualities, spread=spread, deviations=deviations
    )


def fitted(world, scores=None, trials=None, pairs=PAIRS, **options):
    scores = world.scores if scores is None else scores
    return fit_calibration(scores, trials or world.trials, world.quality, pairs, **options)


@pytest.fixture(scope="module")
def calibration():
    return fitted(planted(0))


def on_device(calibration, world, rate):
    scores = world.scores.reshape(CLAIMS, MODELS).astype(np.float32)
    result = calibration.apply(scores, *world.quality, calibration.bar(Policy(rate)))
    return result.scores.ravel(), (result.scores > result.thresholds).ravel()


def test_the_planted_likelihood_ratio_is_recovered(calibration):
    fresh = planted(1)
    ratios = on_device(calibration, fresh, 0.01)[0]
    assert np.abs(ratios - (3 * fresh.deviations - 4.5)).mean() < 0.2


@pytest.mark.parametrize("rate", [0.1, 0.01, 0.002])
def test_the_false_accept_rate_holds_for_short_and_long_claims(rate, calibration):
    fresh = planted(1)
    admitted = on_device(calibration, fresh, rate)[1]
    is_short = fresh.quality.claims[fresh.trials.claims, 0] < 4
    for kind in (is_short, ~is_short):
        assert 0.6 * rate < admitted[~fresh.trials.is_target & kind].mean() < 1.3 * rate


def test_where_all_channels_are_alike_there_is_next_to_no_margin(calibration):
    assert calibration.margin < 0.05


@pytest.mark.parametrize("grouping", ["channel", "peers", "use"])
def test_the_margin_holds_the_hardest_group_to_its_allowance(grouping):
    world = planted(0)
    hard = world.trials.models % 10 == 3
    trials = world.trials._replace(channel=0 * world.trials.channel)._replace(
        **{grouping: 1 * hard}
    )
    scores = world.scores + 1.5 * world.spread * hard
    calibration = fitted(world, scores, trials)
    admitted = judge(calibration, scores, trials, world.quality).excess > 0
    assert 0.02 < admitted[hard & ~trials.is_target].mean() <= 0.025
    assert calibration.margin > 0.3


def test_a_few_trials_of_a_short_passphrase_raise_the_bar_for_short_speech_alone():
    world = planted(0)
    quality, trials = world.quality, world.trials
    is_short = (quality.claims[trials.claims, 0] < 2) & (quality.models[trials.models, 0] < 2)
    says_words = is_short & (trials.claims % 4 == 0)
    scores, trials = world.scores + world.spread * says_words, trials._replace(use=1 * says_words)
    admitted = judge(fitted(world, scores, trials), scores, trials, quality).excess > 0
    is_long = (quality.claims[trials.claims, 0] > 8) & (quality.models[trials.models, 0] > 8)
    assert admitted[says_words & ~trials.is_target].mean() < 0.025
    assert admitted[is_long & ~trials.is_target].mean() > 0.002


def test_passphrases_that_are_new_to_the_model_are_held_to_the_rate_itself():
    trials = planted(0).trials
    trials = trials._replace(use=4 * (trials.models % 7 == 0))
    excess = np.random.default_rng(0).normal(-2.33, 1, len(trials.use)) + 0.8 * (trials.use > 0)
    admitted = excess > least_margin(excess, trials, 10**9)
    assert admitted[(trials.use > 0) & ~trials.is_target].mean() == pytest.approx(0.01, abs=0.001)


def test_few_voices_widen_the_margin(calibration):
    assert fitted(planted(0), pairs=9).bar(Policy()) > calibration.bar(Policy()) + 0.9


def test_word_refusals_raise_the_margin_to_that_share_of_owners_and_never_lower_it():
    world = planted(0)
    trials = world.trials._replace(use=1 + world.trials.use, channel=0 * world.trials.channel)
    scores = world.scores + 3 * world.spread * trials.is_target
    calibration = fitted(world, scores, trials, word_refusals=0.1)
    assert judge(calibration, scores, trials, world.quality).refused(trials) == pytest.approx(
        0.1, abs=0.005
    )
    assert fitted(world, trials=trials, word_refusals=0.01).margin == fitted(world).margin


def test_a_second_opinion_keeps_the_rate_and_its_budget_and_refuses_fewer_owners():
    def stages(seed):
        world = planted(seed)
        noise = np.random.default_rng(seed + 9).normal(size=len(world.scores))
        return world, world.scores + world.spread * (noise + 3 * world.trials.is_target)

    world, fused = stages(0)
    first, second = fitted(world), fitted(world, fused)
    pipeline = Pipeline("two", (Branch.of(random_embedder()),), (1.0,), second)
    judged = [
        judge(calibration, scores, world.trials, world.quality)
        for calibration, scores in ((first, world.scores), (second, fused))
    ]
    development = SimpleNamespace(trials=world.trials, pairs=PAIRS, channels=["clean"])
    opinion = fit_second_opinion(judged[0], first, judged[1], pipeline, development, 0.36).opinion

    fresh, fused = stages(1)
    owners = fresh.trials.is_target
    one = judge(first, fresh.scores, fresh.trials, fresh.quality).excess
    two = judge(opinion.pipeline.calibration, fused, fresh.trials, fresh.quality).excess
    asked = (-opinion.below < one) & (one < opinion.above)
    accepted = np.where(asked, two, one) > 0
    assert 0.3 < (asked[owners].mean() + asked[~owners].mean()) / 2 < 0.37
    assert accepted[~owners].mean() < 0.0115
    for rate in (0.1, 0.002):
        at_rate = [
            excess + each.bar(Policy()) - each.bar(Policy(rate))
            for excess, each in ((one, first), (two, opinion.pipeline.calibration))
        ]
        doubtful = (-opinion.below < at_rate[0]) & (at_rate[0] < opinion.above)
        assert (np.where(doubtful, at_rate[1], at_rate[0]) > 0)[~owners].mean() < 1.25 * rate
    assert (~accepted[owners]).mean() < 0.4 * (one[owners] <= 0).mean()


def test_an_earlier_bar_for_passphrases_is_carried_over_to_them_alone(calibration):
    world = planted(1)
    tried = world.scores, world.trials, world.quality
    seconds, _, phrases = world.quality.models[world.trials.models].T
    guarded, free = phrases >= seconds, phrases <= 0.9 * seconds
    plain = judge(calibration, *tried)
    earlier = plain._replace(excess=plain.excess - 1.5 * ~free / world.spread)
    carried = judge(as_guarded_as(earlier, calibration, *tried), *tried)
    np.testing.assert_allclose(carried.excess[free], plain.excess[free], atol=1e-4)
    assert np.abs(carried.excess - earlier.excess)[guarded].max() < 0.15
    laxer = plain._replace(excess=plain.excess + 1)
    np.testing.assert_array_equal(
        as_guarded_as(laxer, calibration, *tried).weights, calibration.weights
    )
