"""Rendering sections as one self-contained HTML file."""

import base64
import hashlib
import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from autoctr.files import replacing
from autoctr.report.page.charts import for_phones
from autoctr.report.page.parts import PageSection

# The browser runs the page's own scripts and no other, and fetches nothing.
_POLICY = "default-src 'none'; script-src {}; style-src 'unsafe-inline'; img-src data: blob:"


def write_page(path: Path, title: str, subtitle: str, sections: Sequence[PageSection]) -> None:
    page = _template().render(title=title, subtitle=subtitle, sections=sections)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace", newline="\n")


@cache
def _template() -> jinja2.Template:
    own = files(__package__)
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    scripts = [source.read_text(encoding="utf-8") for source in (plotly, own / "draw.js")]
    allowed = " ".join(
        f"'sha256-{base64.b64encode(hashlib.sha256(s.encode()).digest()).decode()}'" for s in scripts
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_function"] = _dumps
    environment.filters["kind"] = lambda part: type(part).__name__
    environment.filters["for_phones"] = for_phones
    return environment.from_string(
        (own / "page.html").read_text(encoding="utf-8"),
        {
            "scripts": scripts,
            "style": (own / "style.css").read_text(encoding="utf-8"),
            "policy": _POLICY.format(allowed),
        },
    )


def _dumps(value: Any, **_: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist(), allow_nan=False, separators=(",", ":"))
