import shutil

import pytest

from scanwarden import resources
from scanwarden.errors import ModelError
from scanwarden.pipeline.models import load_models


@pytest.mark.parametrize(
    ("file", "old", "new", "expected_message"),
    [
        ("arrays.npz", b"labels", b"lobels", "checksum"),
        ("model.json", b'"format_version": 1', b'"format_version": 2', "Upgrade"),
        ("model.json", b'"population"', b'"populace"', "damaged"),
        ("model.json", b"{", b"", "damaged"),
        ("model.json", b"brain-t1", b"brain-t2", "a model for brain-t2"),
    ],
)
def test_a_bad_model_directory_is_refused(file, old, new, expected_message, tmp_path):
    path = shutil.copytree(resources.MODELS_DIRECTORY / "brain-t1", tmp_path / "brain-t1") / file
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(ModelError, match=expected_message):
        load_models(tmp_path)


def test_a_network_in_another_ones_directory_is_refused(tmp_path):
    shutil.copytree(resources.MODELS_DIRECTORY / "brain-motion", tmp_path / "brain-mask")
    with pytest.raises(ModelError, match="another model than the brain-mask network"):
        load_models(tmp_path)


def test_a_directory_without_models_does_not_fall_back_on_the_shipped_ones(tmp_path):
    with pytest.raises(ModelError, match="holds no model"):
        load_models(tmp_path)
