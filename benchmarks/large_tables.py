"""Four real logs of 230,000 to 5.8 million rows, as frames with a 0/1 `label`.

Each function also gives the kinds of the columns that are not categorical.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

REQUEST = "impression_id"  # of the tables that have requests; it is no feature
Table = tuple[pd.DataFrame, dict[str, Any]]


def movielens_1m(samples: Path, originals: Path) -> Table:
    """GroupLens's ratings in seven categorical fields. Ratings 4 and 5 are clicks, and 3 is dropped."""
    return _ratings(samples, originals).drop(columns="title"), {}


def movielens_1m_as_published(samples: Path, originals: Path) -> Table:
    """The same rows with the fields of DCNv3's authors: no zip code, a release year, and genres as a list."""
    frame = _ratings(samples, originals).drop(columns="zip")
    years = frame.pop("title").str.extract(r"\((\d{4})\)\s*$", expand=False)
    return frame.assign(release=years), {"genres": {"kind": "multi", "separator": "|"}}


def _ratings(samples: Path, originals: Path) -> pd.DataFrame:
    def read_dat(name: str, columns: list[str]) -> pd.DataFrame:
        return pd.read_csv(originals / name, sep="::", names=columns, encoding="latin-1", engine="python")

    ratings = pd.concat(
        pd.read_csv(originals / f"ml-1m.{part}.rating", sep="\t", names=["user", "item", "rating", "time"])
        for part in ("train", "test")
    ).query("rating != 3")
    movie_ids = pd.read_csv(samples / "ml1m" / "movie_ids.csv", index_col=0).iloc[:, 0]
    return (
        pd.DataFrame(
            {
                "user_id": ratings["user"] + 1,
                "movie_id": ratings["item"].map(movie_ids),
                "label": ratings["rating"].gt(3).astype(int),
            }
        )
        .merge(read_dat("users.dat", ["user_id", "gender", "age", "occupation", "zip"]))
        .merge(read_dat("movies.dat", ["movie_id", "title", "genres"]))
    )


def kuairand(samples: Path, originals: Path, outcomes: Sequence[str] = ()) -> Table:
    """KuaiRand-Pure (Gao et al. 2022), joined to its users and videos, with only the later `outcomes`."""
    log, users, videos = (
        pd.read_csv(samples / "kuairand" / f"{name}.csv.gz", dtype=str, keep_default_na=False)
        for name in ("log", "user_features_pure", "video_features_basic_pure")
    )
    known = log[["user_id", "video_id", "time_ms", "duration_ms", "tab"]].assign(
        label=log["is_click"].astype(int), **{name: log[name].astype(int) for name in outcomes}
    )
    frame = known.merge(users, how="left").merge(videos, how="left").sort_values("time_ms", kind="stable")
    amounts = ["duration_ms", "video_duration", "server_width", "server_height", "register_days"]
    amounts += [f"{who}_user_num" for who in ("follow", "fans", "friend")]
    return frame, dict.fromkeys(amounts, "numeric") | {
        "time_ms": "time",
        "tag": {"kind": "multi", "separator": ","},
    }


def ebnerd(samples: Path, originals: Path) -> Table:
    """Ekstra Bladet's news log (Kruse et al. 2024), with a row for each article in view."""
    impressions = pd.concat(
        pd.read_parquet(originals / f"behaviors_{part}.parquet") for part in ("train", "val")
    )
    shown = impressions.sort_values("impression_time", kind="stable").explode("article_ids_inview")
    pairs = zip(shown["article_ids_inview"], shown["article_ids_clicked"], strict=True)
    columns = ["impression_time", "user_id", "device_type", "gender", "age", "is_sso_user", "is_subscriber"]
    frame = shown[[REQUEST, *columns]].assign(
        article_id=shown["article_ids_inview"], label=[int(article in clicked) for article, clicked in pairs]
    )
    return frame.reset_index(drop=True), {"impression_time": "time"}


def globo(samples: Path, originals: Path) -> Table:
    """Globo.com's page views (Moreira et al. 2018): each click after a session's first, and two negatives.

    The negatives are sampled from the clicks of the hour before, among articles that the session never read.
    """
    clicks = pd.concat(map(pd.read_csv, sorted((originals / "clicks").glob("*.csv"))))
    clicks = clicks.astype("int64").rename(columns=lambda name: name.removeprefix("click_"))
    clicks = clicks.sort_values("timestamp", kind="stable", ignore_index=True)
    sessions = clicks.groupby("session_id")
    clicks = clicks.assign(previous_id=sessions["article_id"].shift(fill_value=-1), step=sessions.cumcount())
    times, articles = clicks["timestamp"].to_numpy(), clicks["article_id"].to_numpy()
    session_keys = sessions.ngroup().to_numpy() * (articles.max() + 1)
    read = pd.Index(np.unique(session_keys + articles))

    followed = np.flatnonzero(clicks["step"] > 0)
    rows = np.repeat(followed, 3)  # the click, then its negatives
    labels, shown = np.resize([1, 0, 0], len(rows)), articles[rows]
    hour_starts = np.searchsorted(times, times - 3_600_000)
    rng, unsettled = np.random.default_rng(0), np.flatnonzero(labels == 0)
    for _ in range(20):  # a quiet hour may have nothing unread
        at = rows[unsettled]
        shown[unsettled] = articles[rng.integers(hour_starts[at], at + 1)]
        unsettled = unsettled[read.get_indexer(session_keys[at] + shown[unsettled]) >= 0]
    frame = clicks.iloc[rows].assign(**{REQUEST: rows}, article_id=shown, label=labels)
    frame = frame.drop(columns=["session_id", "session_start", "session_size", "timestamp"])
    order = np.argsort(rows + rng.random(len(rows)))
    return frame.iloc[order[~np.isin(order, unsettled)]].reset_index(drop=True), {"step": "numeric"}
