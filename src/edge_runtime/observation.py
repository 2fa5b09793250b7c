"""From audio to the evidence that pipelines score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edge_runtime.arrays import Array, require
from edge_runtime.audio import MAX_RATE, MIN_RATE, Audio, read_passages
from edge_runtime.detector import Detector
from edge_runtime.passage import Passage
from edge_runtime.quality import is_narrowband, signal_to_noise
from edge_runtime.ubm import Encoder, Evidence
from firmware_bindings.frontend import FrontEndSettings

MIN_SPEECH_SECONDS = 0.15

# The encoders whose evidence is wanted, each with whether its frames are wanted too.
Needs = dict[Encoder, bool]


def merged_needs(needs: Sequence[Needs]) -> Needs:
    return {ubm: any(each.get(ubm) for each in needs) for one in needs for ubm in one}


class Observation(NamedTuple):
    """B recordings that hold speech: `seconds` of it and its `signal_to_noise` in dB, both (B,)."""

    seconds: Array
    signal_to_noise: Array
    evidence: dict[Encoder, Evidence]

    @classmethod
    def stack(cls, batches: Sequence["Observation"]) -> "Observation":
        shared = [ubm for ubm in batches[0].evidence if all(ubm in b.evidence for b in batches)]
        return cls(
            np.concatenate([batch.seconds for batch in batches]),
            np.concatenate([batch.signal_to_noise for batch in batches]),
            {ubm: Evidence.stack([batch.evidence[ubm] for batch in batches]) for ubm in shared},
        )


class Heard(NamedTuple):
    """One recording. `observation` is None when it holds too little speech to score.

    `opening` is its first passage with speech, or its last if none has any.
    """

    observation: Observation | None
    seconds: float
    narrowband: bool
    opening: Passage

    @property
    def shortfall(self) -> str:
        """Why the recording cannot be scored."""
        samples = self.opening.samples
        if self.seconds:
            return f"only {self.seconds:.2f} s of speech; say at least one whole word"
        if len(samples) < MIN_SPEECH_SECONDS * self.opening.rate:
            return "not enough speech: the audio is too short to hold a word"
        if np.ptp(samples) < 1e-3:
            return "no speech: the audio is silent; check the microphone and its level"
        return "no speech: there is sound, but not a voice"


@dataclass(frozen=True, eq=False)
class Listener:
    """Reads audio at `sample_rate` and finds its speech.

    `wideband_only` marks a model that has never met telephone-band audio, and so cannot enrol it.
    """

    sample_rate: int
    detector: Detector
    wideband_only: bool = False

    def __post_init__(self) -> None:
        require(MIN_RATE <= self.sample_rate <= MAX_RATE, "the sample rate is out of range")

    def hear(self, audio: Audio, sample_rate: int | None, wide: Needs, narrow: Needs) -> Heard:
        """Gather `wide`, or `narrow` if the speech is in the telephone band.

        Statistics add, so long audio passes through a passage at a time.
        """
        likely = _first_front_end(wide)
        evidence: dict[Encoder, Evidence] = {}
        seconds = decibel_seconds = 0.0
        narrowband = False
        for samples in read_passages(audio, self.sample_rate, sample_rate):
            passage = Passage(samples, self.sample_rate, self.detector, likely)
            if not seconds:
                opening = passage
                narrowband = is_narrowband(passage.levels, passage.is_speech)
            if not passage.seconds:
                continue
            for ubm, keep_frames in (narrow if narrowband else wide).items():
                more = ubm.evidence(passage.frames(ubm.feature), keep_frames)
                evidence[ubm] = evidence[ubm] + more if seconds else more
            seconds += passage.seconds
            decibel_seconds += passage.seconds * signal_to_noise(passage.levels, passage.is_speech)
        if seconds < MIN_SPEECH_SECONDS:
            return Heard(None, seconds, narrowband, opening)
        measures = np.array([[seconds], [decibel_seconds / seconds]], np.float32)
        return Heard(Observation(measures[0], measures[1], evidence), seconds, narrowband, opening)


def _first_front_end(needs: Needs) -> FrontEndSettings | None:
    return next((ubm.feature.streams[0].front_end for ubm in needs), None)
