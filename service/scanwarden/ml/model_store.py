"""Finds models by name: the site's own, or else the shipped ones."""

from pathlib import Path

from scanwarden import resources
from scanwarden.errors import ModelError
from scanwarden.ml.store import StoredModel, load_model


class ModelStore:
    """Resolves model names, and records the directories that it has returned."""

    def __init__(self, site_directory: Path | None = None) -> None:
        self.site_directory = site_directory
        self.used_directories: set[Path] = set()

    def is_site_model(self, name: str) -> bool:
        """Return whether the site has its own model `name`."""
        return self.site_directory is not None and (self.site_directory / name).is_dir()

    def has_model(self, name: str) -> bool:
        """Return whether the site or the package has a model `name`."""
        return self.is_site_model(name) or (resources.MODELS_DIRECTORY / name).is_dir()

    def get_directory(self, name: str) -> Path:
        """Return the directory of the model `name`."""
        parent = self.site_directory if self.is_site_model(name) else None
        self.used_directories.add(directory := (parent or resources.MODELS_DIRECTORY) / name)
        return directory

    def load_network(self, name: str) -> StoredModel:
        """Return the weights of the network `name`."""
        weights = load_model(directory := self.get_directory(name))
        if weights.parameters.get("network") != name:
            raise ModelError(f"{directory} holds another model than the {name} network.")
        return weights
