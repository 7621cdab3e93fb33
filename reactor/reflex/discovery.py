"""Finding a project's reflex files. One that has none loads nothing more."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

from reactor.contract.discover import contract_files

if TYPE_CHECKING:
    from reactor.compiler.feature import Compile, Feature
    from reactor.reflex.catalogue import Catalogue, Declared
    from reactor.reflex.compile import ReflexNodes

REFLEX_SUFFIXES = (".reflex.yml", ".reflex.yaml", ".motif.yml", ".motif.yaml")


def reflex_feature(compile: "Compile") -> "Feature | None":
    if not (catalogue := load_catalogue(compile.folder, compile.besides)):
        return None
    from reactor.reflex.compile import ReflexNodes

    return ReflexNodes(compile, catalogue)


def declared_reflexes(features: Mapping[str, "Feature"]) -> Mapping[str, "Declared"]:
    """Those that a compile read, with what its plan leaves out, such as their addresses."""
    return cast("ReflexNodes", features["reflex"]).catalogue.reflexes if "reflex" in features else {}


def load_catalogue(project: Path, besides: Iterable[Path] = ()) -> "Catalogue | None":
    """`besides` are files that need not be in the project."""
    files = {path.relative_to(project).as_posix(): path for path in sorted(contract_files(project, REFLEX_SUFFIXES))}
    known = {path.resolve() for path in files.values()}
    files |= {str(path.resolve()): path for path in besides if path.resolve() not in known}
    if not files:
        return None
    from reactor.reflex.catalogue import Catalogue

    return Catalogue({name.encode(errors="replace").decode(): path for name, path in files.items()})


def addresses(project: Path) -> list[str]:
    """Where its reflexes send their firings, as their files now say."""
    catalogue = load_catalogue(project)
    return [declared.url for declared in catalogue.reflexes.values() if declared.url] if catalogue else []
