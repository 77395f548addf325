from dataclasses import replace

from scanwarden.analyzers.brain.reference import BrainReference
from scanwarden.schemas.report import Route


def test_a_stored_single_site_reference_gets_a_heavy_tail_when_loaded(models, tmp_path):
    shipped = models.by_analyzer["brain"].references[Route.BRAIN_T1]
    parameters = shipped.parameters.model_copy(update={"calibrated_across_sites": False})
    replace(shipped, parameters=parameters).save(tmp_path)
    assert "shape" not in (tmp_path / "model.json").read_text()

    exponential_limit = shipped.parameters.population.compute_score_limit(0.005)
    assert shipped.population.compute_score_limit(0.005) == exponential_limit
    loaded = BrainReference.load(tmp_path)
    assert loaded.population.compute_score_limit(0.005) > exponential_limit + 1
