"""Creates the Jinja environment of the HTML files that open from disk."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2


def create_template_environment(package: str, directory: str) -> jinja2.Environment:
    """Return an autoescaping environment for the templates in `directory` of `package`."""
    import jinja2  # a run of `screen` without sites does not need it

    return jinja2.Environment(
        loader=jinja2.PackageLoader(package, directory),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
