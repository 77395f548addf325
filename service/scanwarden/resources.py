"""The paths of the data files in the package."""

from pathlib import Path

MODELS_DIRECTORY = Path(__file__).parent / "models"
DEFAULT_SETTINGS_PATH = Path(__file__).parent / "config" / "default.toml"
GRAPHS_DIRECTORY = MODELS_DIRECTORY / "graphs"
