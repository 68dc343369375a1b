"""Charts can be read on a phone and on paper."""

import pytest

from support.browser import browser_page
from support.dashboard import dashboard
from support.drives import NOON
from support.stores import conflict, crossing_path, fill, impact, trip

# For each chart, the least size of its text in pixels, and the texts that are printed over others.
MEASURE = """charts => charts.map(chart => {
    const texts = [...chart.querySelectorAll("text")];
    const boxes = texts.map(text => text.getBoundingClientRect());
    const meet = (a, b) => a !== b && a.left < b.right && b.left < a.right
        && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
    const sizes = texts.map(text => parseFloat(getComputedStyle(text).fontSize));
    const covered = texts.filter((_, n) => boxes.some(box => meet(box, boxes[n])));
    return [Math.min(...sizes) * chart.getScreenCTM().a, covered.map(text => text.textContent)];
})"""


@pytest.mark.parametrize("width", [390, 1280])
def test_chart_text_is_large_enough_and_apart(width, tmp_path):
    events = [impact("a", NOON), conflict("a", NOON + 60, path=crossing_path()), trip("a", NOON, 2)]
    size = {"width": width, "height": 800}
    with dashboard(fill(tmp_path, events)) as ask, browser_page(viewport=size) as page:
        for path in ("/", "/?days=30", "/events/1", "/events/2", "/report?days=365"):
            page.goto(ask.address + path)
            sizes, overprinted = zip(*page.eval_on_selector_all(".chart", MEASURE), strict=True)
            assert 11 <= min(sizes) <= max(sizes) <= 16, path
            assert not any(overprinted), path
