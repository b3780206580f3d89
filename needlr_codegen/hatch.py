"""The Hatchling build hook, `[tool.hatch.build.hooks.needlr]`."""

from pathlib import Path
from typing import Any

import click
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.plugin import hookimpl

from needlr_core.discovery.modules import GENERATED

from .generation import generate
from .report import format_problems, shown_path


class NeedlrBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    """Generates before a wheel or an sdist is built, and fails the build on an error."""

    PLUGIN_NAME = "needlr"

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        strict = self.config.get("strict", False)
        # No cache: a build should leave nothing behind, least of all in an sdist.
        outcome = generate([self.root], use_cache=False, strict=strict)
        report = click.unstyle(format_problems(outcome.problems, "text"))
        if outcome.is_blocked(strict=strict):
            self.app.abort(f"needlr-gen cannot generate:\n{report}")
        if report:
            self.app.display_warning(report)
        for change in outcome.changes:
            self.app.display_info(f"needlr-gen wrote {shown_path(change.path)}")
        build_data["artifacts"] += filter(None, map(self._artifact, outcome.modules))

    def _artifact(self, module: Path) -> str | None:
        """Ships a module that git ignores, if the build takes its package."""
        root = Path(self.root).resolve()
        if not module.is_relative_to(root):
            return None
        path = module.relative_to(root)
        source = "__init__.py" if path.stem == GENERATED else path.name.replace(f"_{GENERATED}", "")
        is_shipped = self.build_config.include_path(str(path.with_name(source)))
        return f"/{path.as_posix()}" if is_shipped else None


@hookimpl
def hatch_register_build_hook() -> type[NeedlrBuildHook]:
    return NeedlrBuildHook
