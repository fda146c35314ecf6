"""`--import`: the one way by which a command runs the user's code."""

import inspect
import sys
import traceback
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from autoctr.errors import AutoCTRError

Imports = Annotated[
    list[Path] | None,
    Option("--import", metavar="FILE", help="A Python file with learners or blocks of your own. Repeatable."),
]


def with_import_option(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(imports: list[Path] | None, **arguments: Any) -> None:
        for path in imports or ():
            _import_file(path)
        command(**arguments)

    own = inspect.signature(command, eval_str=True)
    option = inspect.Parameter("imports", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Imports)
    run.__signature__ = own.replace(parameters=[*own.parameters.values(), option])  # type: ignore[attr-defined]
    return run


def _import_file(path: Path) -> None:
    """As an ordinary module, so that worker processes find it by its name."""
    file = path.expanduser().resolve()
    if not file.is_file() or file.suffix != ".py":
        raise AutoCTRError(f"--import: {path} is not a Python file. Give the path of one that ends in .py.")
    sys.path.append(str(file.parent))
    found = None if "." in file.stem else find_spec(file.stem)
    if not (found and found.origin and Path(found.origin).resolve() == file):
        raise AutoCTRError(
            f"--import: {path} cannot be imported as '{file.stem}', which has a dot or is another module's "
            "name. Rename the file."
        )
    try:
        import_module(file.stem)
    except Exception as error:
        lines = [
            one.lineno for one in traceback.extract_tb(error.__traceback__) if one.filename == found.origin
        ]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise AutoCTRError(f"--import: {place}: {type(error).__name__}: {error}") from None
