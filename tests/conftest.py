import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public():
    """A folder of other people's data sets, which the project does not ship."""
    if not os.environ.get("INNERWORKS_PUBLIC"):
        pytest.skip("INNERWORKS_PUBLIC does not name a folder of public data sets")
    return Path(os.environ["INNERWORKS_PUBLIC"])
