"""Each network's recipe lowers its loss on a fixed batch."""

from itertools import cycle

import numpy as np
import pytest
import torch

from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.inputs.sources import ScanSource
from scanwarden.ml.training_loop import BatchGenerator, train_network
from scanwarden.training.networks import find_recipe

STEP_COUNT, BATCH_SIZE = 10, 2


def build_entry(network_name, corpus):
    if network_name.startswith("cardiac"):
        return ManifestEntry(path=corpus / "cardiac" / "acdc" / "patient090")
    directory = corpus / "brain" / "ds000011"
    return ManifestEntry(
        path=directory / "ds011-02_T1w.nii.gz", mask=directory / "ds011-02_brainmask.nii.gz"
    )


@pytest.mark.parametrize(
    "name",
    ["brain-mask", "brain-motion", "cardiac-locator", "cardiac-segmentation", "cardiac-flow"],
)
def test_the_loss_falls(name, corpus, settings, tmp_path):
    recipe, rng = find_recipe(name), np.random.default_rng(0)
    examples = recipe.examples([recipe.read(ScanSource(entry=build_entry(name, corpus)), settings)])
    if isinstance(examples, BatchGenerator):
        torch.manual_seed(0)
        parts = [part.cpu().numpy() for part in examples.generate_batch(BATCH_SIZE)]
        batch = cycle(zip(*parts, strict=True))
    else:
        batch = cycle([examples(rng) for _ in range(BATCH_SIZE)])
    options = {"steps": STEP_COUNT, "batch_size": BATCH_SIZE, "loss": recipe.loss}
    first, *_, last = train_network(
        recipe.network,
        lambda _: next(batch),
        tmp_path / name,
        **options,
        optimizer=recipe.optimizer,
    )
    assert last < 0.9 * first
