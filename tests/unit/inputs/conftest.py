import pytest

from scanwarden.inputs.walking import FileWalker
from scanwarden.inputs.workspace import Workspace


@pytest.fixture
def workspace(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("temporary")) as workspace:
        yield workspace


@pytest.fixture
def walk_path(workspace, tmp_path):
    """A function that returns the entries under a path, by display path relative to `tmp_path`."""

    def walk_path(path=tmp_path):
        entries = list(FileWalker(workspace).walk_path(path))
        names = [workspace.get_display_path(entry.path) for entry in entries]
        assert len(set(names)) == len(names)
        return {n.removeprefix(f"{tmp_path}/"): e for n, e in zip(names, entries, strict=True)}

    return walk_path
