"""The explorer: one HTML file that holds its data, its script and Plotly, and so works offline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from innerworks.core.files import write_text


def write_page(path: str | Path, data: Mapping[str, Any]) -> Path:
    """Write the page for what `circuits.exploring.explorer_data` gave."""
    folder = Path(__file__).parent
    template = jinja2.Template((folder / "explorer.html").read_text(encoding="utf-8"), autoescape=True)
    script = (folder / "explorer.js").read_text(encoding="utf-8")
    write_text(path, template.render(data=data, plotly=get_plotlyjs(), script=script))
    return Path(path)
