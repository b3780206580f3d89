"""The Hatchling build hook, `[tool.hatch.build.hooks.needlr]`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.plugin import hookimpl

from needlr_core.discovery.modules import GENERATED

from .cli.report import format_problems, shown_path
from .generate.generation import generate

# All but the first are Hatchling's own, for any hook.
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
            return  # An sdist: it has its modules, but perhaps not all that they were made from.
        outcome = generate([self.root], use_cache=False, strict=strict)
        report = click.unstyle(format_problems(outcome.problems, "text"))
        if outcome.is_blocked(strict=strict):
            self.app.abort(f"needlr-gen cannot generate:\n{report}")
        if report:
            self.app.display_warning(report)
        for change in outcome.changes:
            self.app.display_info(f"needlr-gen wrote {shown_path(change.path)}")
        if version != "editable":
            build_data["force_include"].update(self._shipments(outcome.modules))

    def _shipments(self, modules: Iterable[Path]) -> Iterator[tuple[str, str]]:
        """A module goes with its sources, even if git ignores it or the build names only them."""
        root = Path(self.root).resolve()
        included = self.build_config.builder.recurse_included_files()
        shipped = {root / each.relative_path for each in included}
        for module in modules:
            is_package = module.stem == GENERATED
            source = module.with_name(module.name.replace(f"_{GENERATED}", ""))
            if any(
                module.parent in each.parents if is_package else each == source for each in shipped
            ):
                relative = str(module.relative_to(root))
                yield str(module), self.build_config.get_distribution_path(relative)


@hookimpl
def hatch_register_build_hook() -> type[NeedlrBuildHook]:
    return NeedlrBuildHook
