"""No command writes over or among its inputs, or over a stored result's files."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

import autoctr
from autoctr.data.encoding.encoder import Encoder
from tests.logs import simulated_frame

RESUME = "search --space space.yaml --data log.csv --test test.csv --study study --trials 2"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("predict m parts -o parts/a.csv", "is the input"),
        ("predict m 'parts/*.csv' -o parts/../parts/b.csv", "is the input"),
        ("predict m '~/log.csv' -o log.csv", "is the input"),
        ("predict m log.csv -o '~/log.csv'", "is the input"),
        ("predict m parts -o symbolic.csv", "is the input"),
        ("predict m parts -o hard.csv", "is the input"),
        ("predict m parts -o parts/scores.csv", "among the files of parts"),
        ("predict m parts -o linked/new/scores.csv", "among the files of parts"),
        ("predict m '**/?.csv' -o parts/deep/er/c.csv", "among the files"),
        ("predict m 'par*' -o parts/scores.parquet", "among the files"),
        ("predict m log.csv -o m/vocabularies.parquet", "inside the bundle"),
        ("predict m log.csv -o m/scores.csv", "inside the bundle"),
        ("predict m log.csv -o study/best/vocabularies.parquet", "belongs to the bundle"),
        ("train trees.yaml --data parts -o parts/model", "among the files"),
        ("train trees.yaml --data log.csv --valid parts -o parts/model", "among the files"),
        ("train m/config.yaml -o m", "holds the input m/config.yaml"),
        ("train --from m --data m/vocabularies.parquet -o m", "holds the input"),
        ("train --from m --data parts -o m/next", "inside the bundle"),
        ("train trees.yaml --data log.csv -o study/best", "belongs to the study"),
        ("onnx study/best -o study/trials/served", "belongs to the study"),
        ("export study -o study/best/config.yaml", "belongs to the bundle"),
        ("export study -o m/config.yaml", "belongs to the bundle"),
        ("schema -o m/encoder.json", "belongs to the bundle"),
        ("schema -o served/serving.json", "belongs to the export"),
        ("schema -o study/study.json", "belongs to the study"),
        ("report study -o study/best/report.html", "belongs to the study"),
        ("report study --data parts -o parts/report.html", "among the files"),
        ("search --space space.yaml --data parts --study parts/study --trials 1", "among the files"),
        ("search --space space.yaml --data . --trials 1", "among the files"),
        ("search --space study/best/config.yaml --study study --trials 1", "holds the input"),
    ],
)
def test_a_harmful_output_is_refused_before_anything_is_written(command, contents, line, expected):
    Path("symbolic.csv").symlink_to("parts/a.csv")
    Path("hard.csv").hardlink_to("parts/b.csv")
    Path("linked").symlink_to("parts")
    before = contents()
    assert expected in command(line, status=1).err
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        "predict m 'parts/*.csv' -o parts/scores.parquet",
        "predict m parts -o parts/_scores/today.csv",
        "predict m parts/a.csv -o parts/scores.csv",
        "train --from m --data parts -o m",
        "train --from study/best --data parts -o study/best",
        "export study -o study/best.yaml",
        "onnx study/best",
    ],
)
@pytest.mark.slow
def test_outputs_beside_the_inputs_are_written(command, contents, line):
    before = contents()
    command(line)
    assert contents() != before


def test_the_functions_have_the_same_guard(command):
    bundle = autoctr.load("~/m")
    for inside in ("m/copy", "served/model.onnx"):
        with pytest.raises(autoctr.AutoCTRError, match=r"inside the bundle|belongs to the export"):
            bundle.save(inside)
    with pytest.raises(autoctr.AutoCTRError, match="inside the bundle"):
        autoctr.export_onnx(bundle, "m/served")
    with pytest.raises(autoctr.AutoCTRError, match="inside the bundle"):
        bundle.predict_to_file(simulated_frame(5), "m/vocabularies.parquet")
    bundle.save("~/m")
    assert not Path("~").exists()


@pytest.mark.slow
def test_what_a_file_manager_leaves_does_not_stop_a_save(command):
    for name in (".DS_Store", "Thumbs.db", "._config.yaml", "desktop.ini", "@eaDir/thumbnail"):
        for folder in ("m", "served", "study/best"):
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).touch()
    command("train trees.yaml --data parts -o m")
    command("onnx m -o served")
    assert len(command(f"{RESUME} --json").json["trials"]) == 2


@pytest.mark.slow
def test_a_folder_that_was_only_looked_at_is_empty(command):
    Path("new").mkdir()
    Path("new/.DS_Store").touch()
    command("search --space space.yaml --data log.csv --study new --trials 1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "folder"), [("train trees.yaml --data parts -o m", "m"), (RESUME, "study/best")]
)
def test_files_that_appear_during_a_run_are_kept_and_do_not_stop_it(command, monkeypatch, line, folder):
    notes, load = Path(folder, "notes/today.txt"), autoctr.data.dataset.load_dataset

    def load_and_take_notes(*arguments, **keywords):
        notes.parent.mkdir()
        notes.write_text("mine")
        Path(folder, "latest").symlink_to("notes")
        return load(*arguments, **keywords)

    monkeypatch.setattr("autoctr.data.dataset.load_dataset", load_and_take_notes)
    before = Path(folder).stat().st_ino
    command(line)
    assert Path(folder).stat().st_ino != before and autoctr.load(folder).metrics
    assert notes.read_text() == "mine" and Path(folder, "latest").readlink() == Path("notes")
    assert "notes" not in Path(folder, "bundle.json").read_text()


def test_a_bundle_opens_without_the_files_that_the_system_added_to_it(command, monkeypatch):
    save = Encoder.save

    def save_as_on_a_memory_stick(encoder, folder):
        save(encoder, folder)
        (folder / "._encoder.json").write_text("attributes")

    monkeypatch.setattr(Encoder, "save", save_as_on_a_memory_stick)
    autoctr.load("m").save("stick")
    shutil.copytree("stick", "copy", ignore=shutil.ignore_patterns("._*"))
    assert autoctr.load("copy").metrics == autoctr.load("m").metrics


def test_a_mount_point_is_refused_before_training(command, monkeypatch):
    Path("volume").mkdir()
    monkeypatch.setattr(os.path, "ismount", lambda path: Path(path).name == "volume")
    printed = command("train trees.yaml --data log.csv -o volume", status=1)
    assert "mount point" in printed.err and not printed.out
    command("train trees.yaml --data log.csv -o volume/bundle")


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals that can be caught")
def test_sigterm_leaves_nothing_of_a_prediction(command, contents, monkeypatch):
    def write_and_be_terminated(path, *_):
        path.write_text("half")
        assert callable(signal.getsignal(signal.SIGTERM))  # or the signal would end the tests
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("autoctr.data.write._write_delimited", write_and_be_terminated)
    before = contents()
    assert command("predict m log.csv -o scores.csv --json", status=143).json["error"]
    assert contents() == before and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_a_users_file_in_best_is_refused_before_the_search_resumes(command, contents):
    Path("study/best/notes.txt").touch()
    before = contents()
    assert "holds notes.txt" in command(RESUME, status=1).err
    assert contents() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "culprit"),
    [
        ("--test other.csv", "other.csv"),
        ("--data log.csv --test other.csv", "other.csv"),
        ("--data other.csv --test test.csv", "other.csv"),
        ("--test repriced.csv", "repriced.csv"),
        ("--valid other.csv", "other.csv"),
    ],
)
def test_a_report_on_other_rows_names_the_file_at_fault(command, options, culprit):
    shutil.copy("parts/a.csv", "other.csv")
    simulated_frame(600, seed=1).assign(price=1.5).to_csv("repriced.csv", index=False)
    assert f"The rows of {culprit} are not those" in command(f"report study {options}", status=1).err
