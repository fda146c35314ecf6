"""Write this format's sample study (simulated rows): `python -m tests.study.storage.samples.make`.

Run it once for a new format version. The samples of released versions must never be written again.
"""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import autoctr
from autoctr.config.document import dump_yaml
from autoctr.study.storage.folder import FORMAT_VERSION
from tests.logs import QUICK, TINY_MODEL, simulated_frame, tiny_space

if __name__ == "__main__":
    folder = Path(__file__).parent / f"v{FORMAT_VERSION}"
    folder.mkdir()
    simulated_frame(300).to_csv(folder / "log.csv", index=False)
    train = QUICK | {"learning_rate": {"float": [0.01, 0.05]}, "precision": "float32"}
    model = TINY_MODEL | {"embedding": {"dim": {"choice": [2, 4]}}}
    space = tiny_space(model=model, train=train, search={"baselines": ["lr"], "seeds": 2})
    (folder / "space.yaml").write_text(dump_yaml(space))
    log = pd.read_csv(folder / "log.csv")  # as a table, so that no path is stored
    with patch("socket.gethostname", return_value="localhost"):
        result = autoctr.search(folder / "space.yaml", log, study=folder / "study", trials=2)
    (folder / "scores.json").write_text(json.dumps(result.best.predict(log[:5]).tolist()))
    autoctr.ablate(folder / "study", log, seeds=2, workers=1)
    shutil.rmtree(folder / "study" / "live")
    (folder / "study" / "report.html").unlink(missing_ok=True)
