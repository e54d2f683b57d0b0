from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Real speech and corpus files, which are not ours to distribute."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs real corpus files in ../shared/data")
    return folder
