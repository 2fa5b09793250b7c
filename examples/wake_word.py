"""Who said the wake word?

    arecord -q -t raw -f S16_LE -r 16000 -c 1 | python examples/wake_word.py [BUNDLE]

A wake-word engine says when the word ended, and the audio just before that says who spoke.
"""

import sys

import numpy as np

from edge_runtime import Verifier

RATE = 16000
CHUNK = 1280  # 80 ms
REMEMBERED = 3 * RATE


def wake_word_ended(recent):
    """Put your engine here. This stand-in fires on any loud sound, once it has stopped."""
    loud = np.flatnonzero(np.abs(recent) > 1000)
    return len(loud) > 0 and loud[-1] < len(recent) - RATE // 2


verifier = Verifier(*sys.argv[1:2])
recent = np.empty(0, np.int16)
while data := sys.stdin.buffer.read(2 * CHUNK):
    recent = np.append(recent, np.frombuffer(data, "<i2", len(data) // 2))[-REMEMBERED:]
    if wake_word_ended(recent):
        verdict = verifier.identify(recent, RATE)
        print(verdict.speaker if verdict else "nobody enrolled", "said the wake word", flush=True)
        recent = recent[:0]
