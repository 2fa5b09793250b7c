"""All that is kept of one speaker."""

from dataclasses import dataclass, replace

import numpy as np

from edge_runtime.arrays import Array
from edge_runtime.model.pipeline import Pipeline
from edge_runtime.model.takes import Takes


@dataclass(frozen=True, eq=False, repr=False)
class Voiceprint:
    """`takes` are the enrolment's, as `pipeline` keeps them. A file pools them into one.

    If the pipeline has a `telephone` form, every take is also in `telephone_takes`, and those in
    the telephone band are zeros in `takes`.
    `recent` are claims that were clearly accepted, oldest first.
    `is_set_phrase` says that the enrolment may be one phrase, which raises its threshold.
    `audio` holds a FLAC file's bytes for each take, if the user asked to keep them.
    """

    pipeline: Pipeline
    takes: Takes
    telephone_takes: Takes | None = None
    recent: Takes | None = None
    is_set_phrase: bool = False
    audio: tuple[Array, ...] = ()

    @property
    def seconds(self) -> float:
        """Of enrolled speech, in either band."""
        return float((self.telephone_takes or self.takes).seconds.sum())

    def extended(self, more: Voiceprint) -> Voiceprint:
        """With more takes on the same pipeline. No amount of them undoes a set phrase."""
        takes = Takes.stack([self.takes, more.takes])
        both = self.telephone_takes, more.telephone_takes
        telephone_takes = both[0] and Takes.stack([each for each in both if each])
        seconds, _, phrases = (telephone_takes or takes).quality.sum(axis=0)
        has_become_one = self.pipeline.calibration.presumes_passphrase and bool(phrases >= seconds)
        return replace(
            self,
            takes=takes,
            telephone_takes=telephone_takes,
            is_set_phrase=self.is_set_phrase or more.is_set_phrase or has_become_one,
            audio=self.audio + more.audio,
        )

    def packed(self) -> Array:
        """The enrolment's takes as a row of a speaker table, (1, width)."""
        bands = filter(None, (self.takes, self.telephone_takes))
        return np.hstack([takes.pooled().packed() for takes in bands])


def unpacked(pipeline: Pipeline, rows: Array) -> tuple[Takes, Takes | None]:
    """Rows of a speaker table as pooled `takes` and `telephone_takes`."""
    takes = Takes.unpacked(rows, pipeline.widths)
    if not pipeline.telephone:
        return takes, None
    return takes, Takes.unpacked(rows[:, pipeline.summary_size :], pipeline.telephone.widths)
