"""The Hatchling build hook, `[tool.hatch.build.hooks.needlr]`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.plugin import hookimpl

from needlr_core.discovery.modules import GENERATED

from .cli.report import format_diagnostics, shown_path
from .generate.generation import generate

# The allowed options. `strict` is ours; Hatchling accepts the others for every hook.
_KEYS = {
    *("strict", "dependencies", "enable-by-default"),
    *("require-runtime-dependencies", "require-runtime-features"),
}


class NeedlrBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    """Generates before a wheel or an sdist is built, and fails the build on an error."""

    PLUGIN_NAME = "needlr"

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        strict = self.config.get("strict", False)
        if not isinstance(strict, bool) or self.config.keys() - _KEYS:
            self.app.abort("The needlr build hook takes one option: strict = true or false.")
        if Path(self.root, "PKG-INFO").exists():
            return  # An sdist already has its generated modules, and may not have all the sources.
        # The members of a workspace have builds of their own.
        outcome = generate([self.root], use_cache=False, strict=strict, with_members=False)
        report = click.unstyle(format_diagnostics(outcome.diagnostics, "text"))
        if outcome.is_blocked(strict=strict):
            self.app.abort(f"needlr-gen cannot generate:\n{report}")
        if report:
            self.app.display_warning(report)
        for change in outcome.changes:
            self.app.display_info(f"needlr-gen wrote {shown_path(change.path)}")
        if version != "editable":
            build_data["force_include"].update(self._modules_to_include(outcome.modules))

    def _modules_to_include(self, modules: Iterable[Path]) -> Iterator[tuple[str, str]]:
        """Each generated module whose sources are in the build, with its path in the build.

        Hatchling would leave it out if git ignores it, or if the build lists only the sources.
        """
        root = Path(self.root).resolve()
        included = self.build_config.builder.recurse_included_files()
        sources = {root / entry.relative_path for entry in included}
        for module in modules:
            is_package = module.stem == GENERATED
            source = module.with_name(module.name.replace(f"_{GENERATED}", ""))
            if any(
                module.parent in path.parents if is_package else path == source for path in sources
            ):
                relative = str(module.relative_to(root))
                yield str(module), self.build_config.get_distribution_path(relative)


@hookimpl
def hatch_register_build_hook() -> type[NeedlrBuildHook]:
    return NeedlrBuildHook
