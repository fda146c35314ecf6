"""The address of a PostgreSQL server, kept apart from its password."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import count

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from autoctr.errors import AutoCTRError

_FORM = "postgresql://USER@HOST:PORT/DATABASE"
LAST_STEP = 2**31 - 1  # Optuna's column for the steps of learning curves has 32 bits in PostgreSQL
_MOST_EPOCHS = 2000


@dataclass(frozen=True)
class Server:
    url: str  # safe to store and to show
    secrets: dict[str, str] = field(default_factory=dict, repr=False)


def rows_per_step(rows: int) -> int:
    """The least power of ten with which a very long run on so many rows ends before the last step."""
    return next(10**power for power in count() if rows * _MOST_EPOCHS // 10**power <= LAST_STEP)


def parse_storage(text: str) -> Server:
    """No message repeats `text`, since a password may stand anywhere in a malformed one."""
    if not text.startswith("postgres"):
        raise AutoCTRError(f"--storage takes {_FORM}. Without it, the study is kept in SQLite in its folder.")
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    # Otherwise a piece of the password would be read as the host or the database, and be shown.
    before, _, _ = text.partition("://")[2].rpartition("@")
    if url is None or set(before) & set("@?/"):
        raise AutoCTRError(
            f"--storage: cannot read the URL. Write {_FORM}, and put the password in PGPASSWORD, "
            "or write its @, / and ? as %40, %2F and %3F."
        )
    if find_spec("psycopg") is None:
        raise AutoCTRError("PostgreSQL needs its driver. Run `pip install 'autoctr[cluster]'`.")
    secrets = {key: str(value) for key, value in url.query.items() if "password" in key.lower()}
    query = {key: value for key, value in url.query.items() if key not in secrets}
    if url.password is not None:
        secrets["password"] = url.password
    public = URL.create("postgresql", url.username, None, url.host, url.port, url.database, query)
    return Server(public.render_as_string(), secrets)
