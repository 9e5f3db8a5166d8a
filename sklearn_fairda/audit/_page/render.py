"""Making a result into a page that runs no script and loads nothing."""

from functools import cache
from inspect import getmembers
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from ..._utils.extras import import_extra
from ..._utils.versioned import Versioned
from ...plotting._canvas import printable
from .formats import COMPARED, FORMATS, group_name, listed


class Page(Versioned):
    """A result that prints its ``_lines``, and that a notebook shows as its page.

    ``_TEMPLATE`` is the path of the page's body, within ``audit``. It sees the
    ``_context``, the formats and all of ``macros.html``. All that it prints is escaped.
    """

    _TEMPLATE: ClassVar[str]
    _TITLE: ClassVar[str]

    def to_html(
        self, path: str | PathLike[str] | None = None, *, title: str | None = None
    ) -> str:
        """Make the result into one HTML page, which runs no script and loads nothing.

        Parameters
        ----------
        path : str or path, default=None
            The file to write, in UTF-8. With ``None``, no file is written.
        title : str, default=None
            The heading of the page. ``None`` names the kind of result.

        Returns
        -------
        str
            The HTML of the page.
        """
        page = self._render(self._TITLE if title is None else title, standalone=True)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return self._render(self._TITLE, standalone=False)

    def __repr__(self) -> str:
        return printable("\n".join(filter(None, self._lines())))

    def _render(self, title: str, *, standalone: bool) -> str:
        return _frame().render(
            self._context(), body=self._TEMPLATE, title=title, standalone=standalone
        )

    def _context(self) -> dict[str, Any]:
        raise NotImplementedError

    def _lines(self) -> list[str]:
        raise NotImplementedError


@cache
def _frame() -> Any:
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
    shared = environment.globals
    shared.update(
        formats=FORMATS, compared=COMPARED, listed=listed, group_name=group_name
    )
    macros = environment.get_template("_page/macros.html").module
    shared.update(getmembers(macros, lambda each: type(each) is Macro))
    return environment.get_template("_page/frame.html")
