"""Puts the page together: its template, its style, its scripts and its data."""

from __future__ import annotations

import base64
import hashlib
from importlib import resources

import msgspec
from jinja2 import Template

# They become one script. The last starts the page.
_SCRIPTS = ("dom", "figures", "filter", "table", "axis", "parallel", "trial", "page")


def encode(data: object) -> bytes:
    """JSON in which no text can end the element that holds it."""
    return msgspec.json.encode(data).replace(b"<", rb"\u003c")


def page(data: bytes, live: bool) -> bytes:
    """Its policy lets the page run its own two scripts, and reach nothing but its own server."""
    web = resources.files("parbo.views.dashboard") / "web"
    plotly = (resources.files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    own = [(web / f"{name}.js").read_text("utf-8") for name in _SCRIPTS]
    scripts = [plotly, "\n".join(['"use strict";', *own])]
    hashes = [base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts]
    html: str = Template((web / "page.html").read_text("utf-8")).render(
        live=live,
        hashes=hashes,
        scripts=scripts,
        style=(web / "page.css").read_text("utf-8"),
        data=data.decode(),
    )
    return html.encode()
