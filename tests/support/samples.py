"""Real runs, configs, Unity assets and logs, which are public data and stay outside the repository."""

import os
from pathlib import Path

import pytest

_FOLDER = os.environ.get("MLAGENTS_TEST_SAMPLES")

SAMPLES = Path(_FOLDER or "no-samples")
needs_samples = pytest.mark.skipif(not _FOLDER, reason="MLAGENTS_TEST_SAMPLES is not set")
