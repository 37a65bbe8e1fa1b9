"""The explorer: one HTML file that holds its data, its script and Plotly, and so works offline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from innerworks.core.files import write_text

PLACEHOLDER = "<p>For the explorer, set circuits.questions.explorer to true in params.yaml.</p>\n"
"""What the pipeline writes in the explorer's place while it is switched off."""


def write_page(path: str | Path, data: Mapping[str, Any]) -> Path:
    """Write the explorer for the `data` that `explorer_data` gave, and return its path."""
    from plotly.offline import get_plotlyjs

    folder = Path(__file__).with_name("templates")
    template = jinja2.Template((folder / "explorer.html").read_text(encoding="utf-8"), autoescape=True)
    script = (folder / "explorer.js").read_text(encoding="utf-8")
    write_text(path, template.render(data=data, plotly=get_plotlyjs(), script=script))
    return Path(path)
