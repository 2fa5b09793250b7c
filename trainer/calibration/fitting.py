"""Fits a calibration to development trials."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from edge_runtime.arrays import Array
from edge_runtime.model.calibration import (
    DEFAULT_FALSE_ACCEPT_RATE,
    HIGHEST_RATE,
    LOWEST_RATE,
    TRAITS,
    Calibration,
    Policy,
)
from trainer.calibration.margin import TAIL_TRIALS, least_margin, refusing_margin
from trainer.calibration.trials import Trials
from trainer.jobs.cache import generator

# Brevity runs from 20 s to 0.7 s of speech, and clarity from a noisy room to clean speech. The last
# measure is at one end or the other: whether the enrolment may be a passphrase.
LOWEST_MEASURES = np.array([20**-0.5, 10, 0.9], np.float32)
HIGHEST_MEASURES = np.array([0.7**-0.5, 30, 1], np.float32)
# The traits that count. With clarity squared, the forms can weigh how far two clarities differ.
OF_ENROLMENTS, OF_CLAIMS, CLARITIES = (1, 1, 1, 1, 0, 1), (1, 1, 1, 0, 0, 1), [2, 5]
GUARD = 3
# Trials of one speaker are far from independent, so the ridge does not fade as they multiply.
IMPOSTOR_RIDGE = 0.001
RATIO_RIDGE = 0.003
TAIL_RATES = np.array([[0.3], [0.05], [0.01]])
SMOOTHING = 0.005
MAX_IMPOSTORS = 100_000
# Of the pairs of voices, this many must lie above a quantile for it to be read.
TAIL_PAIRS = 3
RATES = np.geomspace(LOWEST_RATE, HIGHEST_RATE, 40)

Objective = Callable[[Array], tuple[float, Array]]


class Judged(NamedTuple):
    """Each trial's log-likelihood ratio, and its deviations over the default threshold."""

    ratios: Array
    excess: Array

    def refused(self, trials: Trials) -> float:
        return float(np.mean(self.excess[trials.is_target] <= 0))

    def admitted(self, trials: Trials) -> float:
        return float(np.mean(self.excess[~trials.is_target] > 0))


class Qualities(NamedTuple):
    """Of the enrolments and of the takes that trials refer to, (N, QUALITY_SIZE) each."""

    models: Array
    claims: Array

    def terms(self, calibration: Calibration, trials: Trials) -> Array:
        """The products of each trial's two sets of traits, which the forms weigh."""
        enrolments = calibration.traits(self.models)[trials.models]
        claims = calibration.traits(self.claims)[trials.claims]
        return _products(
            enrolments * np.array(OF_ENROLMENTS, "f4"), claims * np.array(OF_CLAIMS, "f4")
        )


def judge(calibration: Calibration, scores: Array, trials: Trials, quality: Qualities) -> Judged:
    forms = calibration.weights.transpose(1, 0, 2).reshape(4, -1)
    mean, log_deviation, log_slope, offset = forms @ quality.terms(calibration, trials).T
    deviations = (scores - mean) * np.exp(-log_deviation)
    return Judged(np.exp(log_slope) * deviations + offset, deviations - calibration.bar(Policy()))


def fit_calibration(
    scores: Array, trials: Trials, quality: Qualities, pairs: int, word_refusals: float = 0.0
) -> Calibration:
    """The fit itself is honest: caution enters only as the margin."""
    empty = np.zeros((TRAITS, 4, TRAITS), np.float32)
    log_rates = np.log(RATES).astype(np.float32)
    calibration = Calibration(LOWEST_MEASURES, HIGHEST_MEASURES, empty, log_rates, 0 * log_rates)
    terms = quality.terms(calibration, trials)
    some = _some_impostors(trials)
    moments = impostor_moments(scores[some], _either_way(terms[some]))
    # The guard's trait is 1 or -1, so with the constant it adds to guarded enrolments alone.
    moments[0, [0, GUARD * TRAITS]] += _guard_shortfall(scores, trials, terms @ moments.T) / 2
    deviations = (scores - terms @ moments[0]) * np.exp(-terms @ moments[1])
    some = np.concatenate([some, np.flatnonzero(trials.is_target)])
    line = ratio_line(deviations[some], terms[some], trials.is_target[some])
    weights = np.vstack([moments, line]).reshape(4, TRAITS, TRAITS).transpose(1, 0, 2)
    bars = impostor_bars(deviations[~trials.is_target], pairs)
    calibration = replace(
        calibration, weights=weights.astype(np.float32), deviations=bars.astype(np.float32)
    )
    excess = deviations - calibration.bar(Policy())
    margins = least_margin(excess, trials, pairs), refusing_margin(excess, trials, word_refusals)
    return replace(calibration, margin=max(margins))


def carried_over(
    earlier: Calibration, scores: Array, trials: Trials, quality: Qualities, pairs: int
) -> Calibration:
    """An earlier calibration, with its margin raised if these trials need more."""
    excess = judge(earlier, scores, trials, quality).excess + earlier.margin
    return replace(earlier, margin=max(earlier.margin, least_margin(excess, trials, pairs)))


def _guard_shortfall(scores: Array, trials: Trials, forms: Array) -> float:
    """How much higher than the fit the impostors of the worst size of new passphrase score.

    Left to the margin, that would also refuse owners who have no passphrase.
    """
    rate, impostors = DEFAULT_FALSE_ACCEPT_RATE, trials.has_new_words & ~trials.is_target
    excess = scores - forms[:, 0] - stats.norm.isf(rate) * np.exp(forms[:, 1])
    sizes = (excess[impostors & (trials.use == use)] for use in np.unique(trials.use[impostors]))
    tails = (np.quantile(each, 1 - rate) for each in sizes if rate * len(each) >= TAIL_TRIALS)
    return float(max([0.0, *tails]))


def as_guarded_as(
    earlier: Judged, new: Calibration, scores: Array, trials: Trials, quality: Qualities
) -> Calibration:
    """With the bar for possible passphrases as far above their impostors as an earlier one stood.

    A corpus that lacks shared words cannot show how high that must be.
    """
    guarded = (new.traits(quality.models)[trials.models, GUARD] > 0) & ~trials.is_target
    if not guarded.any():
        return new
    deviation = np.exp(quality.terms(new, trials)[guarded] @ new.weights[:, 1].ravel())
    now, before = (
        np.quantile(judged.excess[guarded] * deviation, 1 - DEFAULT_FALSE_ACCEPT_RATE)
        for judged in (judge(new, scores, trials, quality), earlier)
    )
    weights = new.weights.copy()
    weights[[0, GUARD], 0, 0] += max(now - before, 0) / 2
    return replace(new, weights=weights)


def _either_way(terms: Array) -> Array:
    """The mean of the terms as they are and with the two clarities exchanged.

    Few scenes have a clear claim on a poor enrolment, and impostors score alike either way round.
    Lengths are not exchanged, since only an enrolment is long by repeating a word.
    """
    products = terms.reshape(-1, TRAITS, TRAITS)
    enrolments, claims = products[:, :, 0].copy(), products[:, 0, :].copy()
    enrolments[:, CLARITIES] = products[:, 0, CLARITIES]
    claims[:, CLARITIES] = products[:, CLARITIES, 0]
    mean: Array = (terms + _products(enrolments, claims)) / 2
    return mean


def _products(enrolments: Array, claims: Array) -> Array:
    products: Array = enrolments[:, :, None] * claims[:, None, :]
    return products.reshape(len(claims), -1)


def _some_impostors(trials: Trials) -> Array:
    """As many who say the enrolled words as who do not, however few such trials there are.

    A device cannot tell a passphrase from a short sentence, and impostors would say the passphrase.
    """
    rng, count = generator("impostors"), min(MAX_IMPOSTORS, 2 * np.sum(~trials.is_target)) // 2
    says_words = trials.has_new_words if trials.has_new_words.any() else trials.use > 0
    kinds = (np.flatnonzero(~trials.is_target & kind) for kind in (trials.use == 0, says_words))
    return np.concatenate([np.resize(rng.permutation(kind), count) for kind in kinds if len(kind)])


def impostor_moments(scores: Array, terms: Array) -> Array:
    """Weights (2, terms) of the mean and log deviation of a normal that has the upper tail of
    `scores`, by quantile regression. Only that tail meets the threshold."""
    centre, spread = float(scores.mean()), float(scores.std()) + 1e-9
    standard = (scores - centre) / spread
    heights = stats.norm.isf(TAIL_RATES)
    # Over the normal's density, each quantile pulls about as hard as the others.
    shares = 1 / (stats.norm.pdf(heights) * len(TAIL_RATES) * len(scores))

    def objective(forms: Array) -> tuple[float, Array]:
        reach = heights * np.exp(forms[1])
        excess = standard - forms[0] - reach
        size = np.sqrt(excess**2 + SMOOTHING**2)
        loss = shares * (0.5 * (size + excess) - TAIL_RATES * excess)
        slopes = shares * (TAIL_RATES - 0.5 * (excess / size + 1))
        return float(loss.sum()), np.stack([slopes.sum(axis=0), (slopes * reach).sum(axis=0)])

    weights = _minimise(objective, terms, IMPOSTOR_RIDGE)
    weights[0] *= spread
    weights[:, 0] += centre, np.log(spread)
    return weights


def ratio_line(deviations: Array, terms: Array, is_target: Array) -> Array:
    """Weights (2, terms) of the log slope and offset, by logistic regression at even odds."""
    shares = np.where(is_target, 0.5 / is_target.sum(), 0.5 / (~is_target).sum())
    # Platt's soft labels keep the slope finite when a few trials separate perfectly.
    labels = np.where(is_target, 1 - 1 / (is_target.sum() + 2), 1 / ((~is_target).sum() + 2))

    # From too steep a start, the first step can flatten the line so far that it never recovers.
    spread = deviations.std() + 1e-9

    def objective(forms: Array) -> tuple[float, Array]:
        scaled = np.exp(forms[0]) * deviations / spread
        ratios = scaled + forms[1]
        error = shares * (special.expit(ratios) - labels)
        loss = shares @ (np.logaddexp(0, ratios) - labels * ratios)
        return float(loss), np.stack([error * scaled, error])

    weights = _minimise(objective, terms, RATIO_RIDGE)
    weights[0, 0] -= np.log(spread)
    return weights


def impostor_bars(deviations: Array, pairs: int) -> Array:
    """For each of RATES, the deviation that this share of impostors pass."""
    normal = stats.norm.isf(RATES)
    read = np.flatnonzero((RATES * len(deviations) >= TAIL_TRIALS) & (RATES * pairs >= TAIL_PAIRS))
    if not len(read):
        return np.asarray(normal)
    measured = np.quantile(deviations, 1 - RATES[read])
    # Past the data, the normal's tail goes on from the last bar read, stretched as far as that was.
    stretch = max(1.0, measured[0] / max(normal[read[0]], 1.0))
    beyond = measured[0] + stretch * (normal[: read[0]] - normal[read[0]])
    return np.concatenate([beyond, measured])


def _minimise(objective: Objective, terms: Array, ridge: float) -> Array:
    """Two linear forms in `terms` (N, terms). `objective` gives a loss and its gradient by them."""
    used = np.flatnonzero(terms.any(axis=0))
    weights = np.zeros((2, terms.shape[1]))
    terms = np.ascontiguousarray(terms.T[used], float)
    penalised = ridge * (np.arange(len(terms)) > 0)

    def total(flat: Array) -> tuple[float, Array]:
        weights = flat.reshape(2, -1)
        loss, gradient = objective(weights @ terms)
        by_weights = gradient @ terms.T + penalised * weights
        return loss + 0.5 * float(np.sum(penalised * weights**2)), by_weights.ravel()

    start = np.zeros(2 * len(terms))
    bounds = [(-20, 20)] * len(start)
    result = optimize.minimize(total, start, jac=True, method="L-BFGS-B", bounds=bounds)
    weights[:, used] = result.x.reshape(2, -1)
    return weights
