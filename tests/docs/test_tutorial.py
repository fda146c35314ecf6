"""The tutorial runs as it is written, in an empty folder, and what it says of the results is true."""

import re
import shlex
from pathlib import Path

import pytest

from autoctr.cli import main
from tests.docs.pages import blocks


@pytest.mark.slow
def test_the_tutorial_runs_as_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scripts, printed = [], []
    for block in blocks("tutorial.md"):
        if block.language == "python":
            scripts.append({})  # each block is a script of its own
            exec(block.code, scripts[-1])
            continue
        assert block.language == "sh"
        for line in block.code.replace("\\\n", " ").splitlines():
            status = re.search(r"# exits with (\d+)", line)
            for name, *arguments in (shlex.split(command, comments=True) for command in line.split("&&")):
                assert name == "autoctr"
                with pytest.raises(SystemExit) as ending:
                    main(arguments)
                out, err = capsys.readouterr()
                assert ending.value.code == (int(status[1]) if status else 0), (line, out, err)
                assert ending.value.code != 1 or "--accept-drift" in err
                printed += [out] * (arguments[0] == "evaluate")

    compared, released, updated, damaged, stacked = printed
    gain, margin = map(float, re.search(r"(?m)^Offset .* gain in AUC (\S+) ± ([\d.]+)", stacked).groups())
    assert gain > 2 * margin, stacked
    for row in ("AUC", "logloss", "phone", "desk"):
        assert re.search(rf"(?m)^{row} .* better", compared), compared
    gain, cost = (float(re.search(rf"(?m)^{row} .*?([+-]\S+)", compared)[1]) for row in ("AUC", "likes"))
    assert cost > 0.8 * gain, compared
    assert "is better" in released and "is no worse" in updated
    assert 0.15 < float(re.search(r"new model predicts (\S+) times", damaged)[1]) < 0.3, damaged
    _, ranking, _ = scripts
    assert ranking["items"].groupby("kind")["chance"].mean().idxmax() == ranking["users"].likes[7]
    assert Path("monday.html").exists() and Path("shop/report.html").exists()
