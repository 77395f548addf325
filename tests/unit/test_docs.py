import re

from docs.generate import DOCS_DIRECTORY, render_files


def test_generated_files_are_current():
    stale = [path.name for path, content in render_files().items() if path.read_text() != content]
    assert stale == [], "run `make docs`"


def test_relative_links_name_existing_files():
    pages = [*DOCS_DIRECTORY.rglob("*.md"), *DOCS_DIRECTORY.parent.glob("*.md")]
    targets = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text())
    ]
    assert targets
    assert [target for target in targets if not target.exists()] == []
