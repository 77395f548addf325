from collections import Counter

import numpy as np
import pytest

from scanwarden.checks.protocol_files import load_protocols
from scanwarden.demo import anatomy
from scanwarden.demo.trial import MANIFEST_FILENAME, PROTOCOL_FILENAME, write_trial
from scanwarden.errors import InputError
from scanwarden.inputs.manifest import read_manifest


def test_the_trial_has_each_format_and_its_planted_problems(tmp_path, monkeypatch):
    monkeypatch.setattr(anatomy, "generate_head", lambda: np.full((8, 8, 2), 500, np.float32))
    write_trial(tmp_path)
    entries = read_manifest(tmp_path / MANIFEST_FILENAME)
    assert all(entry.path.exists() for entry in entries)
    kinds = Counter((entry.site, entry.path.suffix) for entry in entries)
    assert kinds == {("A", ".zip"): 8, ("B", ""): 7, ("C", ""): 1}
    for subject, is_copy in (("C01", False), ("C02", True)):
        first, second = (path.read_bytes() for path in tmp_path.rglob(f"sub-{subject}*.nii"))
        assert (first == second) is is_copy
    (protocol,) = load_protocols(tmp_path / PROTOCOL_FILENAME)
    assert [visit.name for visit in protocol.trial.visits] == ["baseline", "month6"]


def test_a_directory_with_files_is_refused(tmp_path):
    (tmp_path / MANIFEST_FILENAME).write_text("a real trial")
    with pytest.raises(InputError, match="is not empty"):
        write_trial(tmp_path)
    assert (tmp_path / MANIFEST_FILENAME).read_text() == "a real trial"
