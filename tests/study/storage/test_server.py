import pytest

from autoctr.errors import AutoCTRError
from autoctr.study.storage.server import parse_storage

SECRET = "pelican42"


@pytest.mark.parametrize(
    "url",
    [
        f"postgres://me:{SECRET}@127.0.0.1/db",
        f"postgresql+psycopg2://me@127.0.0.1/db?password={SECRET}",
        f"postgresql://me@127.0.0.1/db?sslpassword={SECRET}",
    ],
)
def test_a_password_is_split_off(url):
    server = parse_storage(url)
    assert server.url == "postgresql://me@127.0.0.1/db" and list(server.secrets.values()) == [SECRET]
    assert SECRET not in repr(server)


@pytest.mark.parametrize(
    "url",
    [
        f"postgresql://me:a@{SECRET}@127.0.0.1/db",
        f"postgresql://127.0.0.1:5432/db?password=a@{SECRET}",
        f"postgresql://me:{SECRET}/db",
        f"postgresql:me:{SECRET}",
        f"mysql://me:{SECRET}@127.0.0.1/db",
    ],
)
def test_a_malformed_url_is_not_repeated(url):
    with pytest.raises(AutoCTRError, match="--storage") as caught:
        parse_storage(url)
    assert SECRET not in str(caught.value) and caught.value.__context__ is None
