"""No command writes over or among its inputs, or over a stored result's files."""

import shutil
from pathlib import Path

import pytest

import autoctr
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


def test_what_a_file_manager_leaves_does_not_stop_a_save(command):
    for name in (".DS_Store", "Thumbs.db", "._config.yaml", "desktop.ini", "@eaDir/thumbnail"):
        for folder in ("m", "served", "study/best"):
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).touch()
    command("train trees.yaml --data parts -o m")
    command("onnx m -o served")
    assert len(command(f"{RESUME} --json").json["trials"]) == 2


def test_a_users_file_in_best_is_refused_before_the_search_goes_on(command, contents):
    Path("study/best/notes.txt").touch()
    before = contents()
    assert "holds notes.txt" in command(RESUME, status=1).err
    assert contents() == before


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
