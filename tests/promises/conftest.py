import pytest

from tests.promises.scenes import SITE, STORED


@pytest.fixture
def stored(gitlab):
    """Read a sample, as if the release had written it to this test's GitLab."""
    return lambda name: (STORED / name).read_text().replace(SITE, gitlab.url)
