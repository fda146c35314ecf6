"""`ablation/` in a study's folder: every finished run, each choice's setting, and the latest answers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from autoctr.ablation.answers import Ablation
from autoctr.ablation.questions import Setting
from autoctr.ablation.rows import Part
from autoctr.ablation.run import Run
from autoctr.errors import AutoCTRError
from autoctr.files import replacing

_SETTINGS = TypeAdapter(dict[str, Setting])


class AblationFolder:
    """A file that is missing or damaged counts as work that is still to do."""

    def __init__(self, study: Path) -> None:
        self.path = study / "ablation"

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.path.mkdir(exist_ok=True)
        try:
            held = FileLock(self.path / "lock").acquire(timeout=0)
        except Timeout:
            raise AutoCTRError(f"Another ablation is running in {self.path.parent}. Wait for it.") from None
        with held:
            yield

    def runs(self, on: Part) -> dict[str, Run]:
        found = {}
        for file in (self.path / f"on-{on}").glob("[0-9a-f]*.json"):
            with suppress(ValueError):
                found[file.stem] = Run.model_validate_json(file.read_bytes())
        return found

    def add_run(self, on: Part, key: str, run: Run) -> None:
        if run.has_diverged or not run.failure:
            self._write(f"on-{on}/{key}.json", run.model_dump_json().encode())

    def settings(self) -> dict[str, Setting]:
        with suppress(OSError, ValueError):
            return _SETTINGS.validate_json((self.path / "settings.json").read_bytes())
        return {}

    def set_settings(self, settings: Mapping[str, Setting]) -> None:
        self._write("settings.json", _SETTINGS.dump_json(dict(settings), indent=2))

    def answers(self) -> Ablation | None:
        with suppress(OSError, ValueError):
            return Ablation.model_validate_json((self.path / "answers.json").read_bytes())
        return None

    def add_answers(self, found: Ablation) -> None:
        """Earlier answers to other choices stay, if they are of the same rows."""
        earlier = self.answers()
        kept = earlier.choices if earlier and earlier.on == found.on else []
        choices = list({one.name: one for one in (*kept, *found.choices)}.values())
        merged = Ablation(metric=found.metric, on=found.on, choices=choices)
        self._write("answers.json", merged.model_dump_json(indent=2).encode())

    def _write(self, name: str, content: bytes) -> None:
        with replacing(self.path / name) as partial:
            partial.write_bytes(content)
