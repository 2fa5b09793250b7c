import pytest

from firmware_bindings import _calls, _native

SUPPORTED = [isa for isa in _calls.INSTRUCTION_SETS if _native.lib.ev_isa_supported(isa)]


@pytest.fixture(scope="module", autouse=True, params=SUPPORTED, ids=_calls.INSTRUCTION_SETS.get)
def isa(request):
    """Runs every test on each instruction set that this processor has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_calls, "isa", request.param)
        yield _calls.INSTRUCTION_SETS[request.param]
