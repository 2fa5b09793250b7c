"""From a speaker's recordings to their pipeline and voiceprint.

The device, the exporter and the trainer all enrol by `hear_all` and then `enrol`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_runtime.audio.reading import Audio
from edge_runtime.errors import AudioError, BundleError, NotEnoughSpeechError, SpeakerError
from edge_runtime.model.calibration import VARIED_SECONDS
from edge_runtime.model.observation import Heard, Listener, Observation, merged_needs
from edge_runtime.model.pipeline import Pipeline
from edge_runtime.model.rehearsal import rehearse
from edge_runtime.model.takes import Takes
from edge_runtime.speakers import advice, voice_checks
from edge_runtime.speakers.bundle import Bundle
from edge_runtime.speakers.repetition import as_unchecked, is_set_phrase
from edge_runtime.speakers.selection import Recordings
from edge_runtime.speakers.system import Switch, System
from edge_runtime.speakers.voiceprint import Voiceprint

MIN_ENROLMENT_SECONDS = 1.0


class Enrolment(NamedTuple):
    """A `voiceprint` that is ready to join `bundle`, and the `reason` for its pipeline.

    `added` is the part of it that is new, if the speaker was enrolled already.
    """

    bundle: Bundle
    name: str
    recordings: Sequence[Heard]
    voiceprint: Voiceprint
    reason: str
    added: Voiceprint | None

    def joined(self, current: Bundle) -> Bundle:
        """`current`, which is `bundle` or a later reading of its file, with this speaker."""
        current, voiceprint = current.on_parts_of(self.bundle), self.voiceprint
        if self.added:
            old, used = current.voiceprint(self.name), self.added.pipeline
            same_earlier_model = {old.pipeline, used}.isdisjoint(current.system.pipelines)
            if not (old.pipeline is used or same_earlier_model):
                raise SpeakerError(
                    f"{self.name!r} was enrolled anew meanwhile; add the audio again"
                )
            voiceprint = old.extended(self.added)
        return current.with_speakers({self.name: voiceprint})

    def report(self) -> advice.EnrolmentReport:
        """What to tell the user. The warnings cost a few claims, so they are made on demand."""
        return advice.EnrolmentReport(
            self.name,
            self.voiceprint.pipeline.feature,
            self.reason,
            round(self.voiceprint.seconds, 2),
            tuple(advice.advice(self.recordings, self.voiceprint)),
            tuple(advice.warnings(self.bundle, self.name, self.recordings, self.voiceprint)),
        )


def hear_all(
    listener: Listener,
    pipelines: Sequence[Pipeline],
    recordings: Iterable[Audio],
    sample_rate: int | None = None,
    channel: int | None = None,
) -> list[Heard]:
    """All the evidence that these pipelines can use, as far as each recording's band allows."""
    narrow = [pipeline.telephone or pipeline for pipeline in pipelines]
    rehearse(wide := [*pipelines, *narrow])
    needs = [merged_needs([each.all_needs for each in band]) for band in (wide, narrow)]
    return [
        listener.hear(audio, sample_rate, needs.__getitem__, channel=channel)
        for audio in recordings
    ]


def enrol(
    bundle: Bundle,
    name: str,
    recordings: Sequence[Heard],
    *,
    add: bool = False,
    force: bool = False,
    one_voice: bool = False,
    keep_audio: bool = False,
) -> Enrolment:
    """Enrol `name` afresh, or `add` to their voiceprint. The bundle itself is not changed.

    Unless `force` is set, no recording may hold two voices, and added audio must be of the
    enrolled voice. With `one_voice`, each recording must also be of the same voice as the others.
    """
    spoken = usable(bundle.listener, recordings, 0.0 if add else MIN_ENROLMENT_SECONDS)
    if add:
        old = bundle.voiceprint(name)
        pipeline, reason = old.pipeline, "it was chosen at first enrolment"
    else:
        pipeline, reason = choose(bundle.system, spoken)
    new = voiceprint_of(pipeline, spoken, add)
    if keep_audio or (add and old.audio):
        from edge_runtime.speakers.kept_audio import compressed

        new = replace(new, audio=tuple(compressed(heard.opening) for heard in spoken))
    if not force:
        voice_checks.check_nobody_else_speaks(pipeline, recordings)
    if not force and add:
        voice_checks.check_same_voice(name, old, recordings)
    if not force and one_voice:
        voice_checks.check_one_voice(new, recordings)
    if add:
        return Enrolment(bundle, name, recordings, old.extended(new), reason, new)
    return Enrolment(bundle, name, recordings, new, reason, None)


def usable(listener: Listener, recordings: Sequence[Heard], least_seconds: float) -> list[Heard]:
    """The recordings that hold speech, if together they hold enough."""
    spoken = [heard for heard in recordings if heard.observation]
    seconds = sum(heard.seconds for heard in spoken)
    if not spoken:
        cause = recordings[0].shortfall if recordings else "no recordings; give at least one"
        raise NotEnoughSpeechError(f"cannot enrol: {cause}")
    if seconds < least_seconds:
        raise NotEnoughSpeechError(
            f"cannot enrol from {seconds:.1f} s of speech; record a few sentences, "
            "or five takes of a word"
        )
    if listener.wideband_only and all(heard.narrowband for heard in spoken):
        raise AudioError(
            "this model was not trained for telephone-band audio; record at 16 kHz or more, "
            "or train with a [telephone] section in the recipe"
        )
    return spoken


def check_open_to_all(system: System) -> None:
    """Another gender's models would let that speaker's impostors in."""
    if len(system.switches) == 1 and system.switches[0].gender:
        raise BundleError(
            "this bundle keeps the models of one gender only, so it cannot take new speakers; "
            "export it again with them in the list, or without --enroll"
        )


def choose(system: System, recordings: Sequence[Heard]) -> tuple[Pipeline, str]:
    """The pipeline that suits the speaker of these usable recordings, and why."""
    wide = [heard for heard in recordings if not heard.narrowband]
    together, switch = Recordings.of(wide or recordings), system.switches[0]
    if len(system.switches) > 1:
        switch = max(system.switches, key=lambda each: _likelihood(each, together.observation))
    if not wide and switch.candidates[0].telephone:
        return switch.candidates[0], "it is the best for most voices in the telephone band"
    return switch.rule.choose(switch.candidates, together)


def voiceprint_of(pipeline: Pipeline, recordings: Sequence[Heard], add: bool = False) -> Voiceprint:
    """Of usable recordings on a given pipeline, with a take for each."""
    takes = Takes.stack([_take(pipeline, heard) for heard in recordings])
    telephone = pipeline.telephone
    telephone_takes = Takes.stack([_take(telephone, h) for h in recordings]) if telephone else None
    seconds = sum(heard.seconds for heard in recordings)
    if add and pipeline.calibration.presumes_passphrase and seconds < VARIED_SECONDS:
        takes = as_unchecked(takes)
        telephone_takes = telephone_takes and as_unchecked(telephone_takes)
    voiceprint = Voiceprint(pipeline, takes, telephone_takes)
    return replace(voiceprint, is_set_phrase=is_set_phrase(voiceprint, recordings, add))


def _take(pipeline: Pipeline, heard: Heard) -> Takes:
    assert heard.observation
    if heard.narrowband and pipeline.telephone:
        return Takes.unpacked(np.zeros((1, pipeline.summary_size), np.float32), pipeline.widths)
    return pipeline.takes(heard.observation)


def _likelihood(switch: Switch, observation: Observation) -> float:
    """A device is not told a speaker's gender, so the likelier UBM stands for it."""
    pipeline = min(switch.candidates, key=lambda candidate: candidate.name)
    if pipeline.telephone and pipeline.branches[0].encoder not in observation.evidence:
        pipeline = pipeline.telephone
    return getattr(observation.evidence[pipeline.branches[0].encoder], "log_likelihood", 0.0)
