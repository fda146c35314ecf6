"""S3 is rclone's server, and Google Cloud Storage a stand-in for its JSON API. Both are on loopback."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import autoctr
from autoctr.cli import main
from autoctr.config.config import load_config
from autoctr.config.data import DataConfig
from autoctr.data.cache import make_room
from autoctr.data.dataset import load_dataset
from autoctr.errors import AutoCTRError
from tests.data.logs import decoded, save
from tests.data.readers.reading import cells, opened

KEY, SECRET = "dummy-key", "dummy/secret"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The folders in it are the buckets of both servers."""
    return tmp_path_factory.mktemp("buckets")


@pytest.fixture(scope="module", autouse=True)
def no_cloud():
    nowhere = f"127.0.0.1:{free_port()}"
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(("AWS_", "GOOGLE_", "CLOUD_STORAGE_")) or name.upper().endswith(
                "_PROXY"
            ):
                patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_ENDPOINT_URL": f"http://{nowhere}",
            "STORAGE_EMULATOR_HOST": f"http://{nowhere}",
            "GCE_METADATA_ROOT": nowhere,
            "GCE_METADATA_HOST": nowhere,
        }.items():
            patch.setenv(name, value)
        yield patch


@pytest.fixture(scope="module")
def s3(root, no_cloud):
    rclone = shutil.which("rclone")
    if (
        not rclone
        or b"--auth-key" not in subprocess.run([rclone, "serve", "s3", "-h"], capture_output=True).stdout
    ):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no rclone 1.65 or later on PATH")
    port = free_port()
    options = f"--addr 127.0.0.1:{port} --auth-key {KEY},{SECRET} --dir-cache-time 0 --config {os.devnull}"
    with subprocess.Popen(
        [rclone, "serve", "s3", root, *options.split()], stderr=subprocess.DEVNULL
    ) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.02)
            no_cloud.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
            yield "s3"
        finally:
            server.kill()


class GoogleStorage(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        url = urlsplit(self.path)
        query, (bucket, *rest) = dict(parse_qsl(url.query)), url.path.partition("/b/")[2].split("/", 2)
        folder = self.server.root / bucket
        files = {
            one.relative_to(folder).as_posix(): one for one in sorted(folder.rglob("*")) if one.is_file()
        }

        def described(key):
            stat = files[key].stat()
            written = datetime.fromtimestamp(stat.st_ctime, UTC).isoformat()
            return {"bucket": bucket, "name": key, "size": stat.st_size, "timeCreated": written}

        if bucket == "private" or self.server.is_denied(url):
            return self.answer(403, {"error": {"code": 403, "message": f"{SECRET} may not"}})
        if not folder.is_dir() or (rest[1:] and unquote(rest[1]) not in files):
            return self.answer(404, {"error": {"code": 404, "message": "Not Found"}})
        if not rest:
            return self.answer(200, {"name": bucket})
        if rest[1:]:
            if query.get("alt") != "media":
                return self.answer(200, described(unquote(rest[1])))
            self.server.downloads.append(unquote(rest[1]))
            return self.answer(200, files[unquote(rest[1])].read_bytes())
        prefix = query.get("prefix", "")
        return self.answer(200, {"items": [described(key) for key in files if key.startswith(prefix)]})


@pytest.fixture(scope="module")
def google(root, no_cloud):
    with ThreadingHTTPServer(("127.0.0.1", 0), GoogleStorage) as server:
        server.root, server.downloads, server.is_denied = root, [], lambda url: False
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        no_cloud.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.fixture(params=["s3", "gs"])
def scheme(request):
    request.getfixturevalue("s3" if request.param == "s3" else "google")
    return request.param


def test_files_folders_and_globs_are_read_as_on_a_disk(root, scheme):
    for number, name in enumerate(
        ["day=1/part-10", "day=1/part-2", "day=2/é @1", "day=2/_SUCCESS", "day=2/.x"]
    ):
        save(root / "parts" / "my log", {"n": [number]}, name)
    save(root / "parts", "", "my log/day=2/empty")
    patterns = ["", "/", "/my log", "/my log/day=2/é @1", "/my*/day=?/part-*", "/**/part-2", "/*/day=[2]"]
    for pattern in patterns:
        assert cells(opened(f"{scheme}://parts{pattern}")) == cells(opened(f"{root}/parts{pattern}"))
    assert cells(opened(f"{scheme}://parts/my log")) == {"n": ["2", "1", "0"], "day": ["2", "1", "1"]}
    mixed = [Path(f"{scheme}://parts/my log/day=1"), root / "parts/my log/day=2"]
    assert cells(opened(mixed)) == {"n": ["1", "0", "2"], "day": ["1", "1", "2"]}


def test_a_rewritten_object_is_read_again_though_its_size_stays(root, scheme):
    log, seen = f"{scheme}://changing/log.csv", []
    for colour in ("red", "tan"):
        items = save(root / "changing", {"item": ["a", "b"], "colour": [colour, "green"]}, "items.csv")
        local = save(root / "changing", {"item": list("abab"), "click": [0, 0, 1, 1]})
        os.utime(items, (1e9, 1e9))
        remote, same = (
            load_dataset(DataConfig(path=path, valid=path, find_copies=False, joins=[f"{table}:item"]))
            for path, table in ((log, f"{scheme}://changing/items.csv"), (local, items))
        )
        assert (remote.fingerprint, remote.summary.source) == (same.fingerprint, log)
        seen.append(decoded(remote, "colour")[0])
    assert seen == ["red", "tan"]


def test_an_object_is_fetched_once_and_kept_while_it_is_read(root, google, monkeypatch):
    google.downloads.clear()
    for name in ("a", "b"):
        save(root / "daily", {"n": [name]}, name)
        source = opened("gs://daily")
    assert google.downloads == ["a", "b"]
    source.files[0].write_text("n\nx\n")
    source = opened("gs://daily")  # the damaged copy is replaced
    monkeypatch.setenv("AUTOCTR_CACHE_LIMIT", "0")
    make_room()
    assert cells(source) == {"n": ["a", "b"]}
    copy = source.files[0]
    del source
    make_room()
    assert not copy.exists()


def test_a_delta_table_gives_its_live_rows(root, scheme):
    def write(numbers, **options):
        rows = pa.table({"n": numbers, "place": [["a/b c", "de"][n % 2] for n in numbers]})
        write_deltalake(table, rows, partition_by=["place"], **options)

    table = root / f"lake-{scheme}" / "log"
    write([0, 1])
    write([2, 3], mode="overwrite")
    DeltaTable(table).create_checkpoint()
    write([4, 5], mode="append")
    (table / "_delta_log" / f"{0:020}.json").write_text("before the checkpoint, so never read")
    location = f"{scheme}://lake-{scheme}/log"
    found = cells(opened(location))
    assert sorted(zip(*found.values(), strict=True)) == [
        (str(n), ["a/b c", "de"][n % 2]) for n in (2, 3, 4, 5)
    ]
    assert cells(opened(f"{location}/place=de/*.parquet"))["n"] == ["3", "5"]
    save(table.parent, "{}", "iceberg/metadata/v1.metadata.json")
    save(table.parent, "PAR1", "iceberg/data/0.parquet")
    with pytest.raises(AutoCTRError, match=f"{scheme}://.*Iceberg"):
        opened(f"{scheme}://lake-{scheme}/iceberg/data")


def test_rights_to_one_folder_are_enough(root, google, monkeypatch):
    save(root / "shared", {"n": [1]}, "ours/log/part-0")
    monkeypatch.setattr(google, "is_denied", lambda url: "ours" not in url.path + url.query)
    assert cells(opened("gs://shared/ours/log")) == cells(opened("gs://shared/ours/*/part-*")) == {"n": ["1"]}


def test_errors_name_the_location_and_the_cause(root, scheme):
    save(root / "faulty", b"n\n\xff\n", "latin.csv")
    save(root / "faulty", "a,b\n1,2\n1,2,3\n", "ragged.csv")
    for location, cause in {
        "absent/log.csv": "no bucket 'absent'",
        "absent": "no bucket 'absent'",
        "faulty/log.csv": "matches no file",
        "faulty/logs/*.csv": "matches no file",
        "faulty/latin.csv": "is not utf-8",
        "faulty/ragged.csv": "line 3",
    }.items():
        with pytest.raises(AutoCTRError, match=cause) as error:
            cells(opened(f"{scheme}://{location}"))
        assert f"{scheme}://{location}" in str(error.value)


def test_missing_or_wrong_credentials_are_named_but_not_shown(root, s3, google, monkeypatch):
    save(root / "private", {"n": [1]})
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-wrong")
    for location in ("s3://private/log.csv", "s3://private/*.csv", "gs://private/log.csv"):
        with pytest.raises(AutoCTRError, match=r"access is denied.*Set (AWS_|GOOGLE_)") as error:
            opened(location)
        assert "dummy" not in str(error.value)


def test_a_client_without_credentials_is_explained(monkeypatch):
    class WithoutCredentials:
        def __init__(self, **_):
            pass

        def get_file_info(self, _):
            raise OSError("google::cloud::Status(UNAVAILABLE: Could not create a OAuth2 access token)")

    monkeypatch.setattr("pyarrow.fs.GcsFileSystem", WithoutCredentials)
    with pytest.raises(AutoCTRError, match=r"no credentials\. Set GOOGLE_APPLICATION_CREDENTIALS"):
        opened("gs://logs/log.csv")


@pytest.mark.parametrize(
    "location",
    [
        f"s3://{KEY}:{SECRET}@logs/log.csv",
        f"gs://{KEY}@logs/log.csv",
        f"s3://logs/log.csv?secret_key={SECRET}",
        f"https://127.0.0.1/log.csv?X-Amz-Signature={SECRET}",
    ],
)
def test_credentials_in_a_location_are_refused_unseen(location, tmp_path, capsys):
    config = save(tmp_path, f"model: lr\ndata: {{path: '{location}'}}\n", "config.yaml")
    for attempt in (
        lambda: load_config(config),
        lambda: DataConfig(valid=[location]),
        lambda: DataConfig(joins=[f"{location}:item"]),
        lambda: autoctr.train("lr", location),
        lambda: autoctr.train("lr", "log.csv", joins=[location]),
        lambda: opened(location),
    ):
        with pytest.raises(AutoCTRError, match=r"credentials|does not read https") as error:
            attempt()
        assert "dummy" not in str(error.value)
    with pytest.raises(SystemExit):
        main(["inspect", "--set", f"data.path={location}"])
    assert "dummy" not in "".join(capsys.readouterr())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::autoctr.AutoCTRWarning")
def test_the_commands_take_locations_and_store_no_credentials(root, s3, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(
        root / "shop", {"item": [f"i{n % 7}" for n in range(300)], "click": [n % 3 // 2 for n in range(300)]}
    )
    save(root / "shop", {"item": [f"i{n}" for n in range(7)], "colour": list("rgbrgbr")}, "items.csv")
    data = "{path: 's3://shop/log.csv', joins: ['s3a://shop/items.csv:item']}"
    config = save(tmp_path, f"model: lr\ntrain: {{epochs: 1}}\ndata: {data}\n", "config.yaml")
    bundle = autoctr.train(config, output="model")
    assert (bundle.config.data.path, bundle.config.data.joins[0].path) == (
        "s3://shop/log.csv",
        "s3://shop/items.csv",
    )
    assert not any(b"dummy" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    bundle.predict_to_file("s3://shop/log.csv", "scores.csv", joins={"item": "s3://shop/items.csv"})
    assert list(map(float, cells(opened("scores.csv"))["probability"])) == pytest.approx(
        bundle.predict(root / "shop/log.csv")
    )
    with pytest.raises(AutoCTRError, match="only on this machine"):
        bundle.predict_to_file("s3://shop/log.csv", "s3://shop/scores.csv")
