"""The children that read documents and try patterns, kept from one run to the next."""

import pytest

from liftcheck.system import workers


@pytest.fixture(scope="module")
def kept_workers():
    """Each takes longer to import its libraries than a test takes to use it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workers, "release", lambda: None)
        yield
    workers.release()
