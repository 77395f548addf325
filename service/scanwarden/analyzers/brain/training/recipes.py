"""The training recipes of the mask, motion and signature networks."""

from concurrent.futures import Executor
from functools import partial

from scanwarden.analysis.recipe import Recipe, find_file_source, read_entry
from scanwarden.analyzers.brain.mask_network import MaskNetwork
from scanwarden.analyzers.brain.models import BRAIN_MASK, BRAIN_MOTION, SIGNATURE
from scanwarden.analyzers.brain.quality.motion_network import MotionNetwork
from scanwarden.analyzers.brain.signature.network import SignatureNetwork
from scanwarden.analyzers.brain.training.mask_examples import (
    generate_mask_example,
    read_masked_head,
)
from scanwarden.analyzers.brain.training.motion_examples import MotionExamples, read_slices
from scanwarden.analyzers.brain.training.signature import (
    SignatureExamples,
    compute_signature_loss,
    save_known_scanners,
)
from scanwarden.analyzers.brain.training.signature_scans import read_labeled_scan
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.inputs.sources import ScanSource, find_entry_scans
from scanwarden.ml.optimizers import create_adam_optimizer
from scanwarden.ml.training_loop import compute_weighted_binary_loss


def _find_file_or_series(entry: ManifestEntry, executor: Executor) -> list[ScanSource]:
    return find_file_source(entry, executor) or list(find_entry_scans(entry, None, executor))


RECIPES = (
    Recipe(
        name=BRAIN_MASK,
        network=MaskNetwork,
        read=partial(read_entry, read_masked_head),
        examples=lambda heads: partial(generate_mask_example, heads),
        steps=3500,
        batch_size=2,
        loss=compute_weighted_binary_loss,
        optimizer=partial(create_adam_optimizer, learning_rate=8e-4),
    ),
    Recipe(
        name=BRAIN_MOTION,
        network=MotionNetwork,
        read=partial(read_entry, read_slices),
        examples=MotionExamples,
        steps=5000,
        batch_size=24,
        loss=compute_weighted_binary_loss,
        optimizer=partial(create_adam_optimizer, learning_rate=3e-3),
    ),
    Recipe(
        name=SIGNATURE,
        network=SignatureNetwork,
        read=read_labeled_scan,
        examples=SignatureExamples,
        steps=1500,
        batch_size=24,
        loss=compute_signature_loss,
        optimizer=partial(create_adam_optimizer, learning_rate=6e-3),
        find_sources=_find_file_or_series,
        data_description="a directory of DICOM files, or a CSV table of scans",
        save_extra_files=save_known_scanners,
    ),
)
