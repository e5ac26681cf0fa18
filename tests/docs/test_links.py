from urllib.parse import urlsplit

import pytest

from harness.layout import REPOSITORY
from tests.docs.pages import PAGES, Page


def local_links(page):
    links = (link for link in map(urlsplit, page.links) if not link.scheme)
    return [((page.path.parent / (link.path or page.path.name)).resolve(), link.fragment) for link in links]


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_to_files_and_headings_that_exist(page):
    for target, anchor in local_links(page):
        assert target.exists()
        if anchor:
            assert anchor in Page(target).anchors, f"{target} has no such heading"


def test_the_readme_links_to_every_page_of_the_manual():
    linked = {target for target, _ in local_links(Page(REPOSITORY / "README.md"))}
    assert not set((REPOSITORY / "docs").glob("*.md")) - linked, "add it to the README's index"


def test_the_benchmarks_page_has_every_benchmark():
    page = (REPOSITORY / "docs/benchmarks.md").read_text()
    sources = {path.stem: path.read_text() for path in (REPOSITORY / "benchmarks").glob("*.py")}
    programs = {name for name, source in sources.items() if '__name__ == "__main__"' in source}
    # A program that another one ships to a pod is named there by its file.
    parts = {name for name in programs if any(f'{name}.py"' in source for source in sources.values())}
    missing = {name for name in programs - parts if f"`{name}`" not in page and f"`{name} " not in page}
    assert programs and not missing
