"""Through PortAudio and an ALSA device that plays a file."""

import json
import os
import signal
from ctypes.util import find_library

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(not find_library("portaudio"), reason="PortAudio is not installed")


@pytest.fixture
def microphone(tmp_path, monkeypatch):
    """The file that the device `fakemic` delivers. Its last buffer repeats for ever."""
    path = tmp_path / "microphone.raw"
    device = f'pcm.fakemic {{ type file; slave.pcm null; file /dev/null; infile "{path}" }}'
    (tmp_path / ".asoundrc").write_text(device)
    monkeypatch.setenv("HOME", str(tmp_path))
    return path


def play(microphone, samples):
    microphone.write_bytes(samples.tobytes() + bytes(32000))


def test_devices_are_listed(microphone, launch, finish):
    microphone.touch()
    status, (devices,), _ = finish(launch("--list-devices", "--json"))
    assert status == 0 and "fakemic" in [device["name"] for device in devices]


def test_listening_gives_the_streams_verdicts(household, microphone, launch, finish, clip, scene):
    samples = scene(clip("john"), clip("linda"))
    play(microphone, samples)
    process = launch("--listen", "--device", "fakemic", "--json")
    for verdict in household.stream().push(samples):
        assert json.loads(process.stdout.readline()) == vars(verdict)
    assert b"listening" in process.stderr.readline()
    assert b"warning: the microphone gives no signal" in process.stderr.readline()
    process.send_signal(signal.SIGTERM)
    assert finish(process)[:2] == (0, [])


def test_a_missing_or_silent_microphone_is_reported(microphone, launch, finish):
    play(microphone, np.zeros(1, np.int16))
    for device, cause in (("no such thing", "--list-devices"), ("fakemic", "no signal")):
        status, lines, errors = finish(launch("--listen", "--device", device))
        assert (status, lines) == (2, []) and cause in errors


def test_a_microphone_that_stops_is_not_waited_on(microphone, launch, finish, clip):
    os.mkfifo(microphone)
    held = os.open(microphone, os.O_RDWR)
    os.write(held, clip("john")[:1600].tobytes())
    status, _, errors = finish(launch("--listen", "--device", "fakemic"))
    os.close(held)
    assert status == 2 and "plugged in" in errors


def test_guided_enrolment_stops_with_enough(household, microphone, launch, finish, clip, scene):
    household.remove("john")
    play(microphone, scene(*[clip("john", f"enroll-{take}") for take in (1, 2, 3)] * 3))
    process = launch("--enroll", "jack", "--microphone", "--device", "fakemic", "--json")
    status, (report,), errors = finish(process)
    assert status == 0 and 15 <= report["speech_seconds"] < 24 and not report["warnings"]
    assert "read this" in errors and "level [###" in errors and " of 16 s" in errors
    assert household.verify("jack", clip("john"), 16000)
    assert not household.verify("jack", clip("cori"), 16000)


def test_guided_enrolment_keeps_what_was_said_before_a_silence(microphone, launch, finish, clip):
    play(microphone, clip("cori", "enroll-1"))
    process = launch("--enroll", "cori", "--microphone", "--device", "fakemic", "--json")
    status, (report,), _ = finish(process)
    assert status == 0 and 3 < report["speech_seconds"] < 7
    assert "add more speech" in report["advice"][0]


def test_guided_enrolment_changes_nothing_if_it_fails(household, microphone, launch, finish, scene):
    play(microphone, scene(gap=30))
    before = household.path.read_bytes()
    guided = ("--enroll", "john", "--microphone", "--device", "fakemic")
    status, _, errors = finish(launch(*guided))
    assert status == 2 and "already enrolled" in errors and "read this" not in errors
    status, _, errors = finish(launch(*guided, "--replace"))
    assert status == 3 and "nothing was enrolled" in errors
    assert household.path.read_bytes() == before
