import subprocess
import sys
from pathlib import Path

import pytest

from reactor.learning.embedding import FILES, REPOSITORY, REVISION

_FETCH = f"""
from huggingface_hub import hf_hub_download
for name in {FILES!r}:
    print(hf_hub_download({REPOSITORY!r}, name, revision={REVISION!r}))
"""


@pytest.fixture(scope="session")
def embedding_model(tmp_path_factory):
    """The real one. It is fetched once into the user's cache, and linked into the one that the tests may use."""
    fetched = subprocess.run([sys.executable, "-c", _FETCH], capture_output=True, text=True)
    if fetched.returncode:
        pytest.skip(f"{REPOSITORY} cannot be fetched: {fetched.stderr.strip().splitlines()[-1]}")
    folder, cache = Path(fetched.stdout.splitlines()[-1]).parents[2], tmp_path_factory.getbasetemp() / "cache"
    cache.mkdir(exist_ok=True)
    (cache / folder.name).symlink_to(folder)
