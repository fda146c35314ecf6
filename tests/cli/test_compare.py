"""`autoctr evaluate --against`: what it prints, and how it exits."""

from pathlib import Path

import pandas as pd

from tests.logs import simulated_frame


def test_the_gate_has_an_exit_status_of_its_own(command):
    assert "Passed" in command("evaluate m test.csv --against m --require no-worse").out
    failed = command("evaluate m test.csv --against m --require better -o page.html", status=3)
    assert "Neither AUC nor logloss" in failed.out and "Neither AUC" in Path("page.html").read_text("utf-8")
    command("evaluate m test.csv --against absent --require better", status=1)
    assert "--against" in command("evaluate m test.csv --require better", status=2).err
    assert "inside the bundle" in command("evaluate m test.csv --against m -o m/page.html", status=1).err


def test_json_adds_the_comparison_even_if_the_rows_are_too_few(command):
    frame = simulated_frame(200).assign(score=0.4)
    pd.concat([frame[frame.click == 0][:20], frame[frame.click == 1][:1]]).to_csv("few.csv", index=False)
    found = command("evaluate m few.csv --against score --by device --require no-worse --json", status=3).json
    assert found["test"] == command("evaluate m few.csv --json").json["test"]
    compared = found["comparison"]
    assert compared["passed"] is False and "too few" in compared["shortfalls"][0]
    assert compared["metrics"]["auc"]["other"] == 0.5 and compared["metrics"]["auc"]["low"] is None
    assert sum(segment["rows"] for segment in compared["segments"]) == 21
    assert "to judge" in command("evaluate m few.csv --against score --by device -o few.html").out
