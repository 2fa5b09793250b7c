import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which holds speech/ and formats/."""
    if not os.environ.get("EDGE_VERIFY_DATA"):
        pytest.skip("EDGE_VERIFY_DATA is unset")
    return Path(os.environ["EDGE_VERIFY_DATA"]).resolve()
