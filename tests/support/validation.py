"""Validate outputs against the DICOM standard and the published JSON schemas."""

import json
import subprocess
from pathlib import Path

import jsonschema

_IODS = {"ComprehensiveSR", "EncapsulatedPDF", "KeyObjectSelectionDocument", "Segmentation"}
_DOCS = Path(__file__).parents[2] / "docs"


def list_iod_errors(dciodvfy, path):
    """Return the error lines that `dciodvfy` prints for the file at `path`."""
    lines = (
        subprocess.run([dciodvfy, path], capture_output=True).stderr.decode("latin-1").splitlines()
    )
    assert _IODS & set(lines)
    return [line for line in lines if "Error" in line]


def check_schema(document, name="report"):
    jsonschema.validate(document, json.loads((_DOCS / f"{name}.schema.json").read_text()))
