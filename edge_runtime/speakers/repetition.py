"""Tells whether an enrolment is one phrase said several times.

An impostor would say that phrase too, and the shared wording would lift their score.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, islice

import numpy as np

from edge_runtime.arrays import Array, unit_length
from edge_runtime.model.calibration import LONGEST_TAKE_SECONDS, VARIED_SECONDS, may_be_passphrase
from edge_runtime.model.observation import Heard
from edge_runtime.model.pipeline import Pipeline
from edge_runtime.model.scorers.embedding import weighted_mean
from edge_runtime.model.scorers.supervector import Residual
from edge_runtime.model.takes import Takes
from edge_runtime.speakers.voiceprint import Voiceprint
from edge_runtime.speech.passage import Passage
from firmware_bindings.frontend import MEL_LEVELS

STEP_FRAMES, MOST_STEPS = 4, 1500
STRETCHES, STRETCH_STEPS = 64, 20
# A passphrase fits in the first six seconds. Sentences that were given twice do not.
OPENING_STEPS = 150
AXES, WHITENING = 14, 0.4
TEMPO_PENALTY = 0.3
# Of training speakers: sentences come to at most 0.13, and a phrase said thrice in quiet to more.
REPEATED = 0.14
# Of held-out speakers on every channel: short takes of one phrase come to 0.1 or more.
SUSPECT = 0.08
# The cosine of residuals: over this for takes of a phrase, under it for two short sentences.
SAME_WORDING = 0.225
# Sentences have 0.4 phrases a second. HARMLESS_PHRASE_SHARE of speech at this rate makes that one.
UNCHECKED_PHRASES_A_SECOND = 2.4


def is_set_phrase(voiceprint: Voiceprint, recordings: Sequence[Heard], add: bool) -> bool:
    """`voiceprint` has a take of each recording, and is new unless it is to `add` to another."""
    pipeline = voiceprint.pipeline.telephone or voiceprint.pipeline
    takes = voiceprint.telephone_takes or voiceprint.takes
    passages = [heard.opening for heard in recordings]
    if pipeline.calibration.presumes_passphrase and may_be_passphrase(takes.seconds):
        if takes.seconds.sum() >= VARIED_SECONDS:
            return repeats_itself(passages, SUSPECT)
        if not add:
            return True
    short = takes.select(takes.seconds < LONGEST_TAKE_SECONDS)
    return (
        # Nothing can show that a lone take is no passphrase.
        (len(short) == len(takes) == 1 and not add)
        or repeats_itself(passages)
        or (2 * len(short) > len(takes) and same_wording(pipeline, short))
    )


def as_unchecked(takes: Takes) -> Takes:
    """Added takes cannot be compared with earlier ones, so the short ones may all be one phrase.
    Each counts as several, and `Voiceprint.extended` marks the whole once they weigh too much."""
    seconds, clarity, phrases = takes.quality.T
    presumed = UNCHECKED_PHRASES_A_SECOND * seconds * (seconds < LONGEST_TAKE_SECONDS)
    return Takes(np.column_stack([seconds, clarity, np.maximum(phrases, presumed)]), takes.sums)


def repeats_itself(passages: Iterable[Passage], bar: float = REPEATED) -> bool:
    steps = _steps(passages)
    return len(steps) >= 2 * STRETCH_STEPS and repetition(steps) > bar


def same_wording(pipeline: Pipeline, takes: Takes) -> bool:
    """Whether short takes mostly echo the one before. Of all scorers, only a residual keeps a
    trace of the words."""
    for branch, part in zip(pipeline.branches, takes.sums, strict=False):
        if len(takes) > 1 and isinstance(getattr(branch.scorer, "extractor", None), Residual):
            units = unit_length(weighted_mean(part))
            return bool(np.median(np.vecdot(units[1:], units[:-1])) > SAME_WORDING)
    return False


def repetition(steps: Array) -> float:
    """How much better a typical stretch of `steps` (T, bands) matches the opening ones than it does
    backwards, from 0 to 1. Backwards it has the same sounds and as many chances, but no words."""
    spectra = _standardised(steps)
    starts = np.linspace(0, len(steps) - STRETCH_STEPS, STRETCHES).astype(np.intp)
    stretches = starts[:, None] + np.arange(STRETCH_STEPS)
    forwards, backwards = (
        _best_matches(spectra, stretches),
        _best_matches(spectra, stretches[:, ::-1]),
    )
    return float(np.median((forwards - backwards) / np.maximum(1 - backwards, 1e-3)))


def _steps(passages: Iterable[Passage]) -> Array:
    """The band levels of the speech, averaged over STEP_FRAMES."""
    frames = chain.from_iterable(p.levels[p.speech, MEL_LEVELS] for p in passages)
    levels = np.array(list(islice(frames, MOST_STEPS * STEP_FRAMES)))
    whole = levels[: len(levels) // STEP_FRAMES * STEP_FRAMES]
    steps: Array = whole.reshape(-1, STEP_FRAMES, levels.shape[1]).mean(axis=1)
    return steps


def _standardised(steps: Array) -> Array:
    """Partly whitened, so that loudness alone does not make two steps alike."""
    centred = steps - steps.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    return unit_length(centred @ axes[:, -AXES:] * (np.abs(variances[-AXES:]) + 1e-6) ** -WHITENING)


def _best_matches(spectra: Array, stretches: Array) -> Array:
    """Each stretch's mean cosine along its best path through the opening steps but its own, at any
    tempo up to double: dynamic time warping with a free start and end."""
    opening = spectra[:OPENING_STEPS]
    places = np.arange(len(opening))
    own = (places - stretches[:, :1]) * (places - stretches[:, -1:]) <= 0
    totals = np.zeros((len(stretches), 2 + len(opening)), np.float32)
    for column in stretches.T:
        cosines = np.where(own, -1, spectra[column] @ opening.T)
        off_tempo = np.maximum(totals[:, 2:], totals[:, :-2]) - TEMPO_PENALTY
        totals[:, 2:] = cosines + np.maximum(totals[:, 1:-1], off_tempo)
        totals[:, :2] = -np.inf
    best: Array = totals.max(axis=1) / stretches.shape[1]
    return best
