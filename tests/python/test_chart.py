"""The README's chart, which bench/chart.py draws from the prefill table."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]
PAGE = """## H100

An H100 <SXM> & 2.11. Cells are TFLOP/s.

### Prefill

| Case | bf16, against A&B |
| --- | --- |
| `win` | 600 (1.50) |
| `loss` | {loss} |
"""


def draw(folder, page):
    (folder / "page.md").write_text(page)
    command = [sys.executable, ROOT / "bench" / "chart.py", folder / "page.md", "-o", folder / "chart.svg"]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def test_the_chart_is_up_to_date(tmp_path):
    done = draw(tmp_path, (ROOT / "docs" / "performance.md").read_text())
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "chart.svg").read_text() == (ROOT / "docs" / "prefill.svg").read_text(), "run bench/chart.py"


def test_text_is_escaped_and_bars_are_to_scale(tmp_path):
    assert draw(tmp_path, PAGE.format(loss="300 (0.75)")).returncode == 0
    chart = ElementTree.parse(tmp_path / "chart.svg")
    words = [text.text for text in chart.findall("{*}text")]
    assert {"against A&B", "600", "1.50", "300", "0.75"} <= set(words)
    assert any(word.startswith("H100 <SXM> & 2.11.") for word in words)
    _, par, gain, loss = (float(bar.get("width")) for bar in chart.findall("{*}rect"))
    assert (gain / par, loss / par) == pytest.approx((0.5, 0.75), abs=0.01)


@pytest.mark.parametrize(
    ("page", "message"), [(PAGE.format(loss="fast"), 'but is "fast"'), ("# Performance\n", "have a table under")]
)
def test_a_page_that_cannot_be_read_is_refused(tmp_path, page, message):
    done = draw(tmp_path, page)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "chart.svg").exists()
