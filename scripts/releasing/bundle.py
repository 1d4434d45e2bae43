"""What every kind of package holds."""

from dataclasses import dataclass

from .files import File, Files
from .notices import Notices
from .platforms import Platform
from .project import ROOT


@dataclass(frozen=True)
class Bundle:
    platform: Platform
    binary: File
    notices: Notices

    @property
    def licences(self) -> Files:
        return {"LICENSE": File.read(ROOT / "LICENSE"), "NOTICES.txt": File.of(self.notices.text)}
