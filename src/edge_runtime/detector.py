"""Finds speech in the front end's levels, with a small dilated convolutional network."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

STEP = 4  # frames that share one decision
BANDS = 20  # level columns 1..20, all under 3.8 kHz
DILATIONS = (1, 3, 6)  # in steps; each layer has three taps
SPAN = 2 * sum(DILATIONS)  # steps that the layers consume
AHEAD = 4  # of those, the steps that follow a decision
PEAK_STEPS = 8  # levels are taken relative to the peak of this many steps, up to their own
DEPTH = 11.5  # how far under that peak the network sees: 50 dB
SILENCE = -28.0  # band levels under this are digital silence


def contrasts(bands: Floats, before: int, after: int) -> Floats:
    """Band levels (T, BANDS) as heights under the recent peak, one step a row, silence all zero.

    Returns (before + ceil(T / STEP) + after, STEP * BANDS), padded with silence.
    """
    steps = before + -(-len(bands) // STEP) + after
    padded = np.full((steps * STEP, BANDS), SILENCE, np.float32)
    padded[before * STEP : before * STEP + len(bands)] = bands
    rows = padded.reshape(steps, STEP * BANDS)
    peaks = np.full(steps + PEAK_STEPS - 1, SILENCE, np.float32)
    peaks[PEAK_STEPS - 1 :] = rows[np.arange(steps), rows.argmax(axis=1)]  # faster than max
    for shift in (1, 2, 4):
        peaks = np.maximum(peaks[shift:], peaks[:-shift])
    rows -= np.maximum(peaks - DEPTH, SILENCE)[:, None]
    return np.maximum(rows, 0, out=rows)


def taps(hidden: Floats, dilation: int) -> Floats:
    """Each step of (W, N) stacked on its two neighbours: (3 * W, N - 2 * dilation)."""
    return np.concatenate(
        (hidden[:, : -2 * dilation], hidden[:, dilation:-dilation], hidden[:, 2 * dilation :])
    )


@dataclass(frozen=True, eq=False)
class Detector:
    """A network of width W with two outputs, both log odds.

    The first says whether a step belongs to a speech segment, and looks little ahead. The second
    says whether a voice is heard, with equal context on both sides, and vets whole utterances.
    """

    entry: Floats  # (W, STEP * BANDS)
    layers: Floats  # (len(DILATIONS), W, 3 * W)
    floors: Floats  # (1 + len(DILATIONS), W, 1); max(x, floor) is bias and rectifier in one call
    outputs: Floats  # (2, W)
    keep_above: float  # the first output, in a speech segment
    voice_above: float  # the second output, where there is a voice

    def __post_init__(self) -> None:
        width = np.size(self.outputs) // 2
        shapes = {
            "entry": (width, STEP * BANDS),
            "layers": (len(DILATIONS), width, 3 * width),
            "floors": (1 + len(DILATIONS), width, 1),
            "outputs": (2, width),
        }
        for field in fields(self):
            value, shape = getattr(self, field.name), shapes.get(field.name, ())
            if np.shape(value) != shape or (shape and value.dtype != np.float32):
                raise ValueError(f"the detector's {field.name} must be float32 of shape {shape}")
            if not np.isfinite(value).all():
                raise ValueError(f"the detector's {field.name} must be finite")

    @property
    def reach(self) -> tuple[int, int]:
        """The frames before and after a frame on which its decision by `speech` depends.

        A sliding buffer gives the file's answer if it starts on a multiple of STEP frames.
        """
        return (SPAN - AHEAD + PEAK_STEPS) * STEP - 1, (AHEAD + 1) * STEP - 1

    def speech(self, levels: Floats) -> NDArray[np.bool_]:
        """Which frames of (T, LEVELS) belong to a speech segment, each judged within `reach`."""
        keep, _ = self.odds(levels)
        return (keep > self.keep_above).repeat(STEP)[: len(levels)]

    def select(self, levels: Floats) -> NDArray[np.bool_]:
        """The frames of `speech` for a whole utterance, or none if no voice is heard in it."""
        return self.speech(levels)

    def odds(self, levels: Floats) -> tuple[Floats, Floats]:
        """Both outputs for each step of (T, LEVELS)."""
        rows = contrasts(levels[:, 1 : 1 + BANDS], SPAN - AHEAD, SPAN // 2)
        both = self.outputs @ self.activations(rows)[-1]
        lag = SPAN // 2 - AHEAD
        return both[0, :-lag], both[1, lag:]

    def activations(self, rows: Floats) -> list[Floats]:
        """Each layer's output for contrasts (N, STEP * BANDS); the last is (W, N - SPAN)."""
        hidden = [np.maximum(self.entry @ rows.T, self.floors[0])]
        for index, dilation in enumerate(DILATIONS):
            layer = self.layers[index] @ taps(hidden[-1], dilation)
            hidden.append(np.maximum(layer, self.floors[index + 1], out=layer))
        return hidden
