"""From a fused score to a log-likelihood ratio, and to a threshold for a false-accept rate.

Impostors' scores move with the length, noise and wording of both recordings. So a score is first
put in *deviations* above the impostors that such recordings would meet. One table then holds
the deviation that a given share of impostors pass, and a line turns deviations into likelihood
ratios.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edge_runtime.arrays import Array, namespace, require
from edge_runtime.errors import InputError
from firmware_bindings.claim import CalibrationTable

DEFAULT_FALSE_ACCEPT_RATE = 0.01
LOWEST_RATE, HIGHEST_RATE = 1e-6, 0.5
# The columns of `Passage.quality`.
QUALITY_SIZE = 3
TRAITS = 3 + QUALITY_SIZE
# Noisy rooms lie under the first, and ordinary clean speech over the second.
NOISY_DECIBELS, CLEAN_DECIBELS = 22.0, 28.0
GOOD_ENROLMENT_SECONDS = 15.0
# A passphrase is shorter than the first, and one take of it shorter than the second.
LONGEST_TAKE_SECONDS, VARIED_SECONDS = 4.0, 8.0
# Of held-out speakers: with this much of one phrase in a varied voiceprint, 1% of those who say it
# pass. With a half, over 3% do.
HARMLESS_PHRASE_SHARE = 0.3


class Policy(NamedTuple):
    """The share of impostors to admit, and how their deviations here differ from the model's."""

    false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE
    site_shift: float = 0.0
    site_spread: float = 1.0


class Scores(NamedTuple):
    """B recordings against S speakers by one pipeline, each field (B, S). The first two are
    log-likelihood ratios."""

    scores: Array
    thresholds: Array
    deviations: Array


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """`weights` (traits, 4, traits) are four bilinear forms in the enrolment's and the claim's
    traits: the impostors' mean, their log deviation, the log slope and the offset.
    Those of format versions 1 and 2 lack the last two traits, and the last.

    Traits are held within `lowest` and `highest` (QUALITY_SIZE,).
    A share exp(`log_rates`) of impostors pass `deviations`; both are (points,).
    `margin`, in deviations, is the one caution that is added to them.
    """

    lowest: Array
    highest: Array
    weights: Array
    log_rates: Array
    deviations: Array
    margin: float = 0.0

    def __post_init__(self) -> None:
        shapes = [(traits, 4, traits) for traits in range(3, TRAITS + 1)]
        require(self.weights.shape in shapes, "a calibration's shapes differ")
        require(self.log_rates.shape == self.deviations.shape, "a calibration's shapes differ")

    @property
    def presumes_passphrase(self) -> bool:
        """Whether an enrolment counts as a passphrase unless it is plainly varied. The older
        models' bar for one is too high to presume it."""
        return bool(self.weights.shape[0] == TRAITS)

    def traits(self, quality: Array) -> Array:
        """(N, QUALITY_SIZE) to (N, traits): a one, and then each measure scaled to [-1, 1].

        The measures are one over the root of seconds, clarity, and phrases a second.
        The last two traits are clarity times the first, and times itself.
        """
        return self.table.traits(quality)

    def apply(self, fused: Array, enrolled: Array, claims: Array, bar: float) -> Scores:
        """Scores (B, S), given the qualities of S `enrolled` speakers and of B `claims`."""
        return Scores(*self.table.apply(fused, enrolled, claims, bar))

    def bar(self, policy: Policy) -> float:
        """The deviation that a claim must pass. It goes on rising below the table's lowest rate,
        and a site can only raise it."""
        return self.table.bar(*policy)

    def typical_threshold(self, policy: Policy) -> float:
        """The threshold with every trait in the middle of its range."""
        return self.table.typical_threshold(self.bar(policy))

    @cached_property
    def table(self) -> CalibrationTable:
        """The C library's view of it, which does the arithmetic."""
        fields = self.lowest, self.highest, self.weights, self.log_rates, self.deviations
        return CalibrationTable(*fields, self.margin)


def enrolment_merit(quality: Array) -> Array:
    """(S, QUALITY_SIZE) to (S,): one for a long enrolment in quiet, falling to zero."""
    xp, seconds = namespace(quality), quality[:, 0]
    clarity = (quality[:, 1] / seconds - NOISY_DECIBELS) / (CLEAN_DECIBELS - NOISY_DECIBELS)
    length = seconds / GOOD_ENROLMENT_SECONDS
    merit: Array = xp.minimum(length, 1.0) * xp.minimum(xp.maximum(clarity, 0.0), 1.0)
    return merit


def may_be_passphrase(seconds: Array) -> bool:
    """By the lengths of an enrolment's takes alone, which no noise can disguise."""
    total = seconds.sum()
    return bool(
        total < VARIED_SECONDS or 2 * seconds[seconds >= LONGEST_TAKE_SECONDS].sum() < total
    )


def as_set_phrase(quality: Array) -> Array:
    """Qualities (N, QUALITY_SIZE) with a phrase for each second, which marks a wake word."""
    return np.column_stack([quality[:, :2], np.maximum(quality[:, 2], quality[:, 0])])


def checked_rate(false_accept_rate: float) -> float:
    if not LOWEST_RATE <= false_accept_rate <= HIGHEST_RATE:
        raise InputError(
            f"a false-accept rate of {false_accept_rate:g} is out of range; give a fraction from "
            f"{LOWEST_RATE:g} to {HIGHEST_RATE:g}, such as 0.01 for 1%"
        )
    return false_accept_rate
