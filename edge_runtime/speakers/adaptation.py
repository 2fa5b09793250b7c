"""Letting a voiceprint follow its owner: a clearly accepted claim becomes a recent take."""

from collections.abc import Callable
from dataclasses import replace

from edge_runtime.model.calibration import (
    DEFAULT_FALSE_ACCEPT_RATE,
    HARMLESS_PHRASE_SHARE,
    LONGEST_TAKE_SECONDS,
)
from edge_runtime.model.observation import Heard
from edge_runtime.model.takes import Takes
from edge_runtime.speakers.bundle import Bundle
from edge_runtime.speakers.claim import judge
from edge_runtime.speakers.table import SpeakerTable
from edge_runtime.speakers.voiceprint import Voiceprint

MOST_RECENT_TAKES = 6
SHORTEST_TAKE_SECONDS = 1.5
# A take counts for no more than this, nor for more than this share of the enrolment.
HEAVIEST_TAKE_SECONDS, HEAVIEST_SHARE = 5.0, 0.25
# Short claims may all be one command, which an impostor would say too.
SHORT_TAKE_SHARE = HARMLESS_PHRASE_SHARE / (1 - HARMLESS_PHRASE_SHARE) / MOST_RECENT_TAKES
# A claim is clear if it would pass at this share of the false-accept rate.
CLEAR_SHARE = 0.1


def adaptation(
    bundle: Bundle, name: str, heard: Heard, false_accept_rate: float
) -> Callable[[Bundle], Bundle] | None:
    """The change that keeps an accepted claim, if it is clear enough.

    It is judged against the enrolment alone, so recent takes cannot lead the voiceprint away.
    """
    enrolled = replace(bundle.voiceprint(name), recent=None)
    pipeline, heard = enrolled.pipeline, heard.by(enrolled.pipeline.listener)
    if heard.seconds < SHORTEST_TAKE_SECONDS or pipeline.telephone or not pipeline.only_embeds:
        return None
    policy = bundle.policy(CLEAR_SHARE * min(false_accept_rate, DEFAULT_FALSE_ACCEPT_RATE))
    if not judge(SpeakerTable.of({name: enrolled}), heard, policy).verdict(0):
        return None
    assert heard.observation
    heard.gather(pipeline.all_needs)
    could_set_phrase = heard.seconds < LONGEST_TAKE_SECONDS and not enrolled.is_set_phrase
    share = SHORT_TAKE_SHARE if could_set_phrase else HEAVIEST_SHARE
    weight = min(heard.seconds, HEAVIEST_TAKE_SECONDS, share * enrolled.seconds)
    row = pipeline.takes(heard.observation).packed() * (weight / heard.seconds)
    take = Takes.unpacked(row, pipeline.widths)

    def change(current: Bundle) -> Bundle:
        if name not in current.places or not _same_enrolment(current.voiceprint(name), enrolled):
            return current
        current = current.on_parts_of(bundle)
        now = current.voiceprint(name)
        recent = Takes.stack([now.recent, take] if now.recent else [take])
        newest = recent.select(slice(-MOST_RECENT_TAKES, None))
        return current.with_speakers({name: replace(now, recent=newest)})

    return change


def _same_enrolment(first: Voiceprint, second: Voiceprint) -> bool:
    return first.packed().tobytes() == second.packed().tobytes()
