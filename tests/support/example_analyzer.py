"""An example analyzer: the fraction of voxels that are clipped at the maximum value."""

from scanwarden.analysis.analyzer import Analyzer, Match
from scanwarden.analysis.definitions import (
    FindingDefinition,
    LimitDefinition,
    MeasurementDefinition,
)
from scanwarden.analysis.measurements import build_measurements, check_limits
from scanwarden.analysis.results import AnalyzerResult, Skipped
from scanwarden.schemas.report import Route

CLIPPING = FindingDefinition("quality.clipping", "Many voxels have the maximum value")
MESSAGE = "{:.0f}% of the voxels are clipped. Lower the receiver gain."


class ClippingAnalyzer(Analyzer[None]):
    name = "clipping"
    is_exclusive = False
    measurements = (
        MeasurementDefinition(
            "clipped_fraction", "Clipped voxels", "%", LimitDefinition("max", 5, CLIPPING, MESSAGE)
        ),
    )

    def match_scan(self, context):
        return Match(Route.NONE, "Any volume can be clipped.")

    def load_models(self, store):
        return None

    def analyze_scan(self, context, match, models):
        if (volume := context.find_intact_volume()) is None:
            return Skipped(reason="It is not an intact volume.", is_route_reason=False)
        values = {"clipped_fraction": 100 * (volume.voxels == volume.voxels.max()).mean()}
        limits = context.settings.limits[self.name]
        return AnalyzerResult(
            measurements=build_measurements(self.measurements, values, limits),
            findings=check_limits(self.measurements, values, limits),
        )
