"""Says where the place of a generated module is a guess."""

import os
from collections.abc import Iterator
from glob import glob
from pathlib import Path

from needlr_core.topology import rules

from ..diagnostics import FileDiagnostic, Place
from .layout import Project, SourcePackage
from .packages import has_init


def guessed_layout(project: Project, package: SourcePackage) -> Iterator[FileDiagnostic]:
    """The warning, if there is one, for a package that gets a generated module."""
    if (
        rules.GUESSED_LAYOUT.code in project.config.ignore
        or not package.is_folder
        or has_init(package.path)
    ):
        return
    if any(root.is_relative_to(package.path) for root in project.roots):
        place = package.output
        problem = f"{package.name} is read as a package only because it has this generated module"
        hint = (
            "the project has a source root here; delete this file, and run needlr-gen again; "
            f"but if your code imports {package.name}, keep it and ignore NDL306"
        )
    elif (
        # A generated module that is already there shows that the user accepts the guess.
        not os.path.lexists(package.output)
        and package.path.parent == project.folder
        and (inner := sorted(glob("*/__init__.py", root_dir=package.path)))
    ):
        place, name = package.path / inner[0], Path(inner[0]).parent.name
        problem = f"{package.name} has no __init__.py, so {package.name}.{name} is a guess"
        hint = (
            f"if you import it as {name}, set paths = ['{package.name}/{name}'] in [tool.needlr], "
            f"and keep no {package.name}/{package.output.name}"
        )
    else:
        return
    found = FileDiagnostic.of(rules.GUESSED_LAYOUT, Place(str(place)), problem=problem)
    yield found._replace(hint=hint, concerns=[package.name])
