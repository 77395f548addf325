"""A new analyzer is one package and one entry in the registry."""

import shutil
from io import BytesIO
from pathlib import Path

import numpy as np
from pydicom import dcmread

import scanwarden
from tests.support import example_analyzer
from tests.support.dicom import build_axial_series
from tests.support.records import read_pdf_text, read_worklist, send_and_settle


def install_example_analyzer(directory):
    """Copy the package to `directory`, and add the analyzer to the copy."""
    package = shutil.copytree(Path(scanwarden.__file__).parent, directory / "scanwarden")
    (analyzer := package / "analyzers" / "clipping").mkdir()
    shutil.copy(example_analyzer.__file__, analyzer / "__init__.py")
    registry = package / "pipeline" / "registry.py"
    source = registry.read_text().replace(
        "PhantomAnalyzer()", "PhantomAnalyzer(), ClippingAnalyzer()"
    )
    registry.write_text(f"from scanwarden.analyzers.clipping import ClippingAnalyzer\n{source}")


def test_its_measurement_reaches_every_output(serve_locally, tmp_path, monkeypatch):
    install_example_analyzer(tmp_path / "site-packages")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    service = serve_locally(clipping__max_clipped_fraction=10)
    pixels = np.minimum(np.random.default_rng(0).permutation(64), 48).reshape(8, 8)
    (report,) = send_and_settle(
        service, build_axial_series(range(3), pixels=pixels, DeviceSerialNumber="7")
    )

    measurement = report["measurements"]["clipped_fraction"]
    assert (measurement["value"], measurement["unit"], measurement["high"]) == (25, "%", 10)
    assert (report["verdict"], report["findings"][0]["code"]) == ("review", "quality.clipping")
    sr = dcmread(BytesIO(service.http.get(report["files"]["sr"]).content))
    (item,) = (
        i for i in sr.ContentSequence[-1].ContentSequence[0].ContentSequence if i.ValueType == "NUM"
    )
    assert item.ConceptNameCodeSequence[0].CodeMeaning == "Clipped voxels"
    assert item.MeasuredValueSequence[0].NumericValue == 25
    assert "Clipped voxels 25% up to 10%" in " ".join(read_pdf_text(service, report).split())
    assert read_worklist(service)[report["id"]]["clipped_fraction"] == "25.0"
    assert "Clipped voxels" in service.http.get(f"/reports/{report['id']}").text
    assert service.read_metric("quality", measure="clipped_fraction") == 25
    assert service.read_metric("findings_total", code="quality.clipping", severity="review") == 1
