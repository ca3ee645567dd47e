"""What a release offered keeps working: its names, its subclasses and its files."""

import json
from pathlib import Path

import pytest

from tests.saved import names

SAVED = Path(__file__).with_name("saved")


@pytest.mark.parametrize("path", sorted(SAVED.glob("names-*.json")), ids=lambda path: path.stem)
def test_released_names_keep_their_parameters(path):
    """A new parameter needs a default, and must not move a positional one."""
    now = names.public_names()
    for name, released in json.loads(path.read_text()).items():
        positional = [p for p in released if "POSITIONAL" in p]
        assert now[name][: len(positional)] == positional and set(released) <= set(now[name]), name
        assert not any(p.endswith(" required") for p in set(now[name]) - set(released)), name
