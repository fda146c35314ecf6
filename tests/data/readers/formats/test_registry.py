import pkgutil
import sys
from types import SimpleNamespace
from typing import Literal, get_args

from autoctr.config.reading import FileFormat
from autoctr.data.readers import formats
from autoctr.data.readers.records import RecordFile
from tests.data.logs import decoded, load_whole


class ArrowsFile(RecordFile):
    """Lines such as `home -> 1`."""

    columns = ["site", "click"]  # noqa: RUF012

    @staticmethod
    def recognises(head):
        return head.mostly(lambda line: " -> " in line)

    def _parse(self, line):
        return dict(zip(self.columns, line.strip().split(" -> "), strict=True))

    def _cells(self, record, columns):
        return [record[name] for name in columns]


def test_the_list_of_formats_names_every_module():
    assert {module.name for module in pkgutil.iter_modules(formats.__path__)} == set(get_args(FileFormat))


def test_a_new_format_needs_only_its_module_and_its_name_in_the_list(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, f"{formats.__name__}.arrows", SimpleNamespace(READER=ArrowsFile))
    monkeypatch.setattr(formats, "FileFormat", Literal["arrows", FileFormat])
    assert decoded(load_whole(tmp_path, ["home -> 1", "shop -> 0"]), "site") == ["home", "shop"]
