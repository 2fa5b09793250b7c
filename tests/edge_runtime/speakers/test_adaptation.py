import logging

import numpy as np
import pytest
import soundfile

from edge_runtime import BundleError, Verifier
from edge_runtime.speakers.adaptation import MOST_RECENT_TAKES
from edge_runtime.store import atomic, files


@pytest.fixture
def adapting(household):
    return Verifier(household.path, adapt=True)


def test_a_voiceprint_follows_its_owner_until_that_is_undone(household, adapting, voices):
    claim, enrolled = voices / "john/enroll-1.flac", household.bundle.voiceprint("john").packed()
    before = household.verify_all(claim)
    assert household.verify("john", claim) == before["john"]
    assert household.bundle.voiceprint("john").recent is None
    assert adapting.identify(claim)
    after = household.verify_all(claim)
    assert after["john"].score > before["john"].score
    assert after["linda"].score == pytest.approx(before["linda"].score, abs=1e-4)
    np.testing.assert_array_equal(household.bundle.voiceprint("john").packed(), enrolled)
    household.forget_recent("john")
    assert household.verify_all(claim) == before


def test_recent_takes_are_bounded_and_leave_with_their_speaker(household, adapting, voices):
    household.remove("linda")
    for _ in range(MOST_RECENT_TAKES + 2):
        adapting.verify("john", voices / "john/enroll-1.flac")
    john, size = household.bundle.voiceprint("john"), household.path.stat().st_size
    assert len(john.recent) == MOST_RECENT_TAKES
    crowd = household.bundle.with_speakers({f"speaker {n}": john for n in range(100)})
    files.save(household.path, crowd)
    assert (household.path.stat().st_size - size) / 100 <= 4096
    household.enroll("john", *voices.glob("john/enroll-*"), replace=True)
    assert household.bundle.voiceprint("john").recent is None
    assert len(household.bundle.voiceprint("speaker 7").recent) == MOST_RECENT_TAKES


def test_a_claim_that_only_a_lax_rate_admits_changes_nothing(household, toy_corpus):
    lax, before = Verifier(household.path, false_accept_rate=0.5, adapt=True), household.bundle
    others = sorted(toy_corpus.glob("cori*/claim-*"))
    assert sum(bool(lax.verify("linda", claim)) for claim in others)
    assert household.bundle is before


def test_a_bundle_that_cannot_be_written_still_gives_its_verdict(
    adapting, voices, monkeypatch, caplog
):
    def refuse(path):
        raise BundleError("cannot write")

    monkeypatch.setattr(atomic, "exclusive", refuse)
    with caplog.at_level(logging.WARNING):
        assert adapting.verify("john", voices / "john/enroll-1.flac")
    assert "was not kept" in caplog.text


def test_one_short_command_never_makes_up_much_of_a_voiceprint(household, adapting, voices):
    command, rate = soundfile.read(voices / "john/enroll-1.flac", 56000, dtype="float32")
    for _ in range(MOST_RECENT_TAKES):
        assert adapting.verify("john", command, rate)
    john = household.bundle.voiceprint("john")
    recent = john.recent.seconds.sum()
    assert recent / (recent + john.seconds) == pytest.approx(0.3, abs=0.01)
