"""Making a template into a page that runs no script and loads nothing."""

from functools import cache
from inspect import getmembers
from os import PathLike
from pathlib import Path
from typing import Any

from ..._utils.extras import import_extra
from ...plotting._canvas import printable
from .formats import COMPARED, FORMATS, listed


def render(
    template: str,
    title: str,
    path: str | PathLike[str] | None = None,
    *,
    standalone: bool = True,
    **context: Any,
) -> str:
    """The page, written to ``path`` if there is one; for a notebook, not standalone.

    ``template`` is the path of the page's body, within ``audit``. It sees ``context``,
    the formats and all of ``macros.html``. Whatever it prints is escaped.
    """
    frame = _environment().get_template("_page/frame.html")
    page = frame.render(context, body=template, title=title, standalone=standalone)
    if path is not None:
        Path(path).write_text(page, encoding="utf-8")
    return page


@cache
def _environment() -> Any:
    jinja2 = import_extra("jinja2", extra="report", needed_by="The report page")
    from jinja2.runtime import Macro
    from markupsafe import Markup

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sklearn_fairda", "audit"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # A user's object with __html__ would otherwise pass as markup.
        finalize=lambda value: value if type(value) is Markup else printable(value),
    )
    environment.globals.update(formats=FORMATS, compared=COMPARED, listed=listed)
    macros = environment.get_template("_page/macros.html").module
    environment.globals.update(getmembers(macros, lambda each: type(each) is Macro))
    return environment
