"""The links between the README, the docs and the source."""

import re

import pytest

from support import pages
from support.outside import ROOT

pytestmark = [pytest.mark.docs, pages.needs_checkout]


def links(page):
    return [each for each in re.findall(r"\]\(([^)\s]+)\)", pages.prose(ROOT / page)) if "://" not in each]


def anchors(path):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", pages.prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", pages.PAGES)
def test_each_link_leads_to_a_file_and_its_heading(page):
    for link in links(page):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    assert set(pages.PAGES) - set(links("README.md")) == {"README.md"}
