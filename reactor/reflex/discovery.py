"""Finding a project's reflex files. One that has none loads nothing more."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from reactor.contract.discover import contract_files

if TYPE_CHECKING:
    from reactor.reflex.compile import ReflexNodes

REFLEX_SUFFIXES = (".reflex.yml", ".reflex.yaml", ".motif.yml", ".motif.yaml")


def load_reflexes(project: Path, besides: Iterable[Path] = ()) -> "ReflexNodes | None":
    """`besides` are files that need not be in the project."""
    files = {path.relative_to(project).as_posix(): path for path in sorted(contract_files(project, REFLEX_SUFFIXES))}
    known = {path.resolve() for path in files.values()}
    files |= {str(path.resolve()): path for path in besides if path.resolve() not in known}
    if not files:
        return None
    from reactor.reflex.catalogue import Catalogue
    from reactor.reflex.compile import ReflexNodes

    return ReflexNodes(Catalogue({name.encode(errors="replace").decode(): path for name, path in files.items()}))
