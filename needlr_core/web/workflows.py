"""The workflows of an app, by the names that it serves them under."""

from collections import Counter
from collections.abc import Callable, Mapping
from copy import copy

from ..controls import NO_LIMITS, Limits
from ..factory import WorkflowFactory
from ..runtime.run.built import require_prices
from ..runtime.run.owner import FactoryWorkflow, from_factory
from .errors import NotFound

Builder = Callable[[WorkflowFactory], object]


class Workflows:
    """Each is built once at the start, so that a broken one stops the app before it serves.

    A store knows a conversation's workflow by its `name`. Where two of an app's have the same,
    the app's name for each is added to it.
    """

    def __init__(
        self, factory: WorkflowFactory, builders: Mapping[str, Builder], limits: Limits
    ) -> None:
        if not isinstance(builders, Mapping) or not builders:
            raise ValueError("workflows must be a dict with at least one name and its function")
        for name, builder in builders.items():
            if not isinstance(name, str) or not name or not callable(builder):
                raise TypeError(
                    "workflows must map each name to a function that takes the factory and "
                    f"builds a workflow, but it maps {name!r} to {builder!r}"
                )
        require_prices(limits, factory._prices)
        self._factory, self._builders, self._limits = factory, dict(builders), limits
        self.names = list(builders)
        self.samples = {name: from_factory(build(factory)) for name, build in builders.items()}
        self.by_stored_name: dict[str, str] = {}
        self._stored_names: dict[str, str] = {}
        uses = Counter(sample.name for sample in self.samples.values())
        for name, sample in self.samples.items():
            long_name = f"{sample.name} ({name})"
            self._stored_names[name] = long_name if uses[sample.name] > 1 else sample.name
            self.by_stored_name[long_name] = name
            self.by_stored_name.setdefault(sample.name, name)

    def require(self, name: str) -> None:
        if name not in self._builders:
            raise NotFound("There is no such workflow.")

    def stored_names_of(self, name: str) -> list[str]:
        return [stored for stored, served in self.by_stored_name.items() if served == name]

    def build(self, name: str) -> FactoryWorkflow:
        workflow = from_factory(self._builders[name](self._factory))
        workflow.name = self._stored_names[name]
        if workflow.built.limits == NO_LIMITS:
            workflow.built = copy(workflow.built)
            workflow.built.limits = self._limits
        return workflow
