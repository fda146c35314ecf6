"""Telling locations in object stores from paths, and keeping credentials out of them."""

import re

from autoctr.errors import AutoCTRError

_SCHEMES = {"s3": "s3", "s3a": "s3", "s3n": "s3", "gs": "gs", "gcs": "gs"}
_STORES = "|".join(_SCHEMES)
_IN_A_STORE = re.compile(rf"({_STORES}):/+(.*)", re.IGNORECASE | re.DOTALL)  # a Path keeps one slash of two
_OTHER_URL = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
# A secret may hold a slash, a key may hold an @, and a ? may be a glob's.
_WITH_CREDENTIALS = re.compile(rf"\b({_STORES}):/+([^/\s]*@|[^/\s:]*:\S*@|\S*\?[\w.-]+=)", re.IGNORECASE)

CREDENTIALS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS",
}


def refuse_credentials(text: str) -> None:
    """Locations are stored and shown, so this comes before any message that repeats `text`."""
    if found := _WITH_CREDENTIALS.search(text):
        scheme = _SCHEMES[found[1].lower()]
        raise AutoCTRError(
            f"A location holds credentials or options, which would be stored with the model. Write it as "
            f"{scheme}://BUCKET/KEY, and set {CREDENTIALS[scheme]} in the environment."
        )


def remote_location(path: str) -> str | None:
    """`path` as s3://BUCKET/KEY or gs://BUCKET/KEY, or None if it is on this machine."""
    if found := _IN_A_STORE.fullmatch(path):
        refuse_credentials(path)
        scheme, bucket = _SCHEMES[found[1].lower()], found[2].partition("/")[0]
        if not re.fullmatch(r"[\w.-]+", bucket):
            raise AutoCTRError(f"A location must start with one bucket's name, as in {scheme}://BUCKET/KEY.")
        return f"{scheme}://{found[2].rstrip('/')}"
    if other := _OTHER_URL.match(path):  # the rest may be a signature, so it is not shown
        raise AutoCTRError(
            f"autoctr does not read {other[1]}:// locations. Give a path, or one in s3:// or gs://."
        )
    return None
