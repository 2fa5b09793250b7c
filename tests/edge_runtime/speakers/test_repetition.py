from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from edge_runtime import Verifier
from edge_runtime.speakers.repetition import repetition
from edge_runtime.store import files
from trainer.data.augment import change_speed

RATE = 16000


@pytest.fixture
def verifier(tmp_path):
    """On a model like those that users trained with 0.2.0."""
    bundle = files.load_bundle(Path(__file__).parents[2] / "released/packaged/0.2.0.npz")
    (switch,) = bundle.system.switches
    first = switch.candidates[0]
    own = replace(first, retired="", calibration=replace(first.calibration, margin=0.0))
    system = replace(bundle.system, switches=(replace(switch, candidates=(own,)),))
    files.save(tmp_path / "own.npz", replace(bundle, system=system))
    return Verifier(tmp_path / "own.npz")


def takes_of(path):
    """Two seconds of a sentence, said at three paces in three noises."""
    rng, phrase = np.random.default_rng(0), soundfile.read(path, 2 * RATE, dtype="float32")[0]
    takes = [change_speed(phrase, pace) for pace in (0.96, 1.0, 1.05)]
    return [take + rng.normal(0, 0.001, len(take)) for take in takes]


def is_told_to_repeat_it(report):
    return any("same phrase" in line for line in report.advice)


@pytest.mark.parametrize("length", [150, 1500])
@pytest.mark.parametrize("tempo", [1.0, 1.3])
def test_a_planted_phrase_stands_out_at_any_length_and_tempo(length, tempo):
    rng = np.random.default_rng(0)
    phrase, noise = rng.normal(size=(50, 20)), rng.normal(size=(length, 20))
    two_takes = np.vstack([phrase, phrase[np.arange(0, 50, tempo).astype(int)]])
    assert repetition(np.resize(two_takes, noise.shape) + 0.4 * noise) > 0.5
    assert abs(repetition(noise)) < 0.05


@pytest.mark.parametrize("name", ["cori", "john", "linda"])
def test_takes_of_one_phrase_are_told_from_sentences(name, voices, verifier):
    takes = takes_of(voices / name / "enroll-1.flac")
    assert is_told_to_repeat_it(verifier.enroll("takes", *takes, sample_rate=RATE))
    assert is_told_to_repeat_it(verifier.enroll("joined", np.concatenate(takes), sample_rate=RATE))
    assert not is_told_to_repeat_it(verifier.enroll("free", *voices.glob(f"{name}/enroll-*")))


def test_sentences_given_twice_are_no_passphrase(voices, verifier):
    clips = sorted(voices.glob("john/enroll-*"))
    for name, twice in (("in turn", clips * 2), ("in pairs", sorted(clips * 2))):
        assert not is_told_to_repeat_it(verifier.enroll(name, *twice))


def test_a_passphrase_added_take_by_take_is_guarded_as_if_enrolled_at_once(voices, verifier):
    takes = takes_of(voices / "linda/enroll-1.flac")
    verifier.enroll("at once", *takes[:2], sample_rate=RATE)
    verifier.enroll("by takes", takes[0], sample_rate=RATE)
    assert is_told_to_repeat_it(verifier.enroll("by takes", takes[1], sample_rate=RATE, add=True))
    first, second = verifier.verify_all(takes[2], RATE).values()
    assert first and second
    assert (first.score, first.threshold) == pytest.approx((second.score, second.threshold), 1e-3)
    assert not any(verifier.verify_all(voices / "cori/claim-1.flac").values())


def test_brief_additions_do_not_turn_sentences_into_a_passphrase(voices, verifier):
    verifier.enroll("john", *voices.glob("john/enroll-*"))
    for take in takes_of(voices / "john/claim-1.flac") * 2:
        report = verifier.enroll("john", take, sample_rate=RATE, add=True)
    assert not is_told_to_repeat_it(report)


def test_added_audio_cannot_dilute_the_guard(voices, verifier):
    take, claim = takes_of(voices / "john/enroll-1.flac")[0], voices / "john/claim-1.flac"
    more = [voices / f"john/enroll-{number}.flac" for number in (2, 3)]
    assert is_told_to_repeat_it(verifier.enroll("guarded", take, sample_rate=RATE))
    assert is_told_to_repeat_it(verifier.enroll("guarded", *more, add=True, force=True))
    assert not is_told_to_repeat_it(verifier.enroll("free", take, *more, sample_rate=RATE))
    margins = {
        n: v.score - v.threshold for n, v in Verifier(verifier.path).verify_all(claim).items()
    }
    assert margins["guarded"] < margins["free"] - 1


def test_the_packaged_model_presumes_a_passphrase_unless_the_speech_is_varied(voices, tmp_path):
    verifier, takes = Verifier(tmp_path / "home.npz"), takes_of(voices / "john/enroll-1.flac")
    sentences = [soundfile.read(path)[0] for path in sorted(voices.glob("john/enroll-*"))]
    rng = np.random.default_rng(0)
    enrolments = {
        "lone take": takes[:1],
        "lone sentence": sentences[:1],
        "noisy takes": [take + rng.normal(0, 0.02, len(take)) for take in takes * 2],
        "one file of takes": [np.concatenate(takes * 2)],
        "varied": sentences,
        "commands": [half for sentence in sentences for half in np.array_split(sentence, 2)],
    }
    for name, own in enrolments.items():
        verifier.enroll(name, *own, sample_rate=RATE)
    verifier.enroll("lone sentence", *sentences[1:], sample_rate=RATE, add=True)
    bundle = Verifier(verifier.path).bundle
    unguarded = [name for name in enrolments if not bundle.voiceprint(name).is_set_phrase]
    assert unguarded == ["varied", "commands"]
    verdicts = verifier.verify_all(voices / "john/claim-1.flac")
    margins = {name: verdict.score - verdict.threshold for name, verdict in verdicts.items()}
    assert margins["lone sentence"] < margins["varied"] - 0.5


def test_a_passphrase_that_is_added_take_by_take_gets_its_bar(voices, tmp_path):
    verifier, sentences = Verifier(tmp_path / "own.npz"), sorted(voices.glob("john/enroll-*"))
    enrolled = verifier.enroll("john", *sentences).speech_seconds
    for take in takes_of(voices / "john/claim-1.flac") * 3:
        report = verifier.enroll("john", take, sample_rate=RATE, add=True)
        share = 1 - enrolled / report.speech_seconds
        is_guarded = Verifier(verifier.path).bundle.voiceprint("john").is_set_phrase
        assert is_guarded == any("passphrase" in line for line in report.advice)
        assert is_guarded == (share > 0.3) or 0.2 < share < 0.36
    assert share > 0.4


def test_whole_sentences_that_are_added_one_by_one_keep_the_lower_bar(voices, tmp_path):
    verifier, sentences = Verifier(tmp_path / "own.npz"), sorted(voices.glob("john/enroll-*"))
    verifier.enroll("john", *sentences)
    for sentence in sentences:
        verifier.enroll("john", sentence, add=True)
    assert not verifier.bundle.voiceprint("john").is_set_phrase
