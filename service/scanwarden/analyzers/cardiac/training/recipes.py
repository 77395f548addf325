"""How the locator, segmentation and flow networks are trained."""

from collections.abc import Callable
from functools import partial

from torch import nn

from scanwarden.analysis.recipe import Recipe, read_entry
from scanwarden.analyzers.cardiac.models import CARDIAC_FLOW, CARDIAC_LOCATOR
from scanwarden.analyzers.cardiac.training.acdc import find_patient_sources, read_labelled_heart
from scanwarden.analyzers.cardiac.training.examples import (
    FlowExamples,
    LocatorExamples,
    SegmentationExamples,
)
from scanwarden.analyzers.cardiac.training.losses import (
    compute_flow_loss,
    compute_locator_loss,
    compute_segmentation_loss,
)
from scanwarden.analyzers.cardiac.unets import FlowNetwork, LocatorNetwork, SegmentationPair
from scanwarden.ml.optimizers import create_muon_optimizer
from scanwarden.ml.training_loop import BatchGenerator, LossFunction
from scanwarden.schemas.cardiac_labels import CARDIAC_SEGMENTATION


def _build_recipe(
    name: str,
    network: type[nn.Module],
    examples: Callable[..., BatchGenerator],
    loss: LossFunction,
    steps: int,
    batch_size: int,
) -> Recipe:
    return Recipe(
        name=name,
        network=network,
        read=partial(read_entry, read_labelled_heart),
        examples=examples,
        steps=steps,
        batch_size=batch_size,
        loss=loss,
        optimizer=partial(create_muon_optimizer, learning_rate=0.02),
        find_sources=lambda entry, _: find_patient_sources(entry),
        data_description="directories in ACDC's layout, each with Info.cfg",
    )


RECIPES = (
    _build_recipe(CARDIAC_LOCATOR, LocatorNetwork, LocatorExamples, compute_locator_loss, 2000, 16),
    _build_recipe(
        CARDIAC_SEGMENTATION,
        SegmentationPair,
        SegmentationExamples,
        compute_segmentation_loss,
        8000,
        12,
    ),
    _build_recipe(CARDIAC_FLOW, FlowNetwork, FlowExamples, compute_flow_loss, 4000, 12),
)
