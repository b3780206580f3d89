"""How the factory finds classes: through the generated index, or by reflection."""

import gc
import importlib
import pickle
import py_compile
import sys
import weakref
import zipfile
from types import ModuleType

import pytest

from needlr_core import (
    StaleGeneratedCodeWarning,
    TopologyError,
    WorkflowFactory,
    agent,
    handoffs_to,
)
from needlr_core.testing import ScriptedChatClient


def factory(packages="shop", **options):
    return WorkflowFactory(ScriptedChatClient({}), packages=packages, **options)


def member(name, order=0, group="review"):
    return f"@agent\n@group_chat_member({group!r}, {order})\nclass {name}: ...\n"


def chat(packages="shop", group="review", **options):
    return list(factory(packages, **options).create_group_chat_workflow(group).executors)


def helpers():
    return importlib.import_module("shop.needlr_generated")


@pytest.fixture
def shop(project):
    project.write({"shop/__init__.py": ""})
    project.declare(member("Writer", 1), "shop/writer.py")
    project.declare(member("Reviewer", 2), "shop/staff/reviewer.py")
    project.declare("@agent\n@handoffs_to('Billing')\nclass Triage: ...", "shop/triage.py")
    project.declare("@agent\n@handoffs_to('Triage')\nclass Billing: ...", "shop/billing.py")
    return project


@pytest.fixture(params=["generated", "reflected"])
def ready(request, shop):
    """Call it once the sources are written."""
    return shop.generate if request.param == "generated" else lambda: None


def test_the_index_imports_only_what_the_workflow_needs(shop):
    shop.generate()
    helpers().create_triage_handoff_workflow(factory())
    assert {name for name in sys.modules if name.startswith("shop.")} == {
        "shop.needlr_generated",
        "shop.triage",
        "shop.billing",
    }


@pytest.mark.parametrize("first", ["shop.triage", "shop.billing"])
def test_string_targets_hold_in_either_import_order(ready, first):
    ready()
    importlib.import_module(first)
    assert list(factory().create_handoff_workflow("Triage").executors) == ["Triage", "Billing"]


def test_a_string_is_a_path_then_a_neighbour_then_the_one_of_that_name(shop, ready):
    shop.declare(
        """
        @agent
        @handoffs_to("Writer")
        @handoffs_to("shop.writer.Writer")
        @handoffs_to("Reviewer")
        class Boss: ...
        @agent(name="Ghost")
        class Writer: ...
        """,
        "shop/boss.py",
    )
    ready()
    workflow = factory().create_handoff_workflow("shop.boss.Boss")
    assert list(workflow.executors) == ["Boss", "Ghost", "Writer", "Reviewer"]
    with pytest.raises(TopologyError, match="NDL102"):
        factory().create_handoff_workflow("Writer")


def test_main_is_never_imported_and_exclude_covers_submodules(shop, ready):
    shop.declare("raise SystemExit\n" + member("Script"), "shop/__main__.py")
    shop.declare("raise SystemExit\n" + member("Old"), "shop/legacy_v1/deep/old.py")
    shop.configure(exclude=["shop.legacy*"])
    ready()
    assert chat(exclude=["shop.legacy*"]) == ["Writer", "Reviewer"]


def test_the_factorys_exclude_and_the_recorded_one_both_apply(shop):
    shop.declare(member("Old"), "shop/legacy.py").declare(member("Extra"), "shop/extra.py")
    shop.configure(exclude=["shop.legacy"]).generate()
    assert chat(exclude="shop.extra") == ["Writer", "Reviewer"]
    factory().validate()
    assert "shop.legacy" not in sys.modules


@pytest.mark.parametrize("fault", ["import missing_library", "from os import nothing", "1 / 0"])
def test_an_error_in_the_users_module_surfaces(shop, ready, fault):
    shop.declare(f"{fault}\n" + member("Broken"), "shop/broken.py")
    ready()
    with pytest.raises((ImportError, ZeroDivisionError), match=r"missing_library|nothing|zero"):
        chat()


def test_a_group_spans_packages_and_each_factory_sees_only_its_own(shop, ready):
    shop.declare(member("Auditor") + member("Clerk", 9), "audit/agents.py")
    ready()
    assert chat(["shop", "audit", "shop.staff"]) == ["Auditor", "Writer", "Reviewer", "Clerk"]
    assert (chat("shop"), chat("audit")) == (["Writer", "Reviewer"], ["Auditor", "Clerk"])


def test_a_dropped_factory_is_collected(ready):
    ready()
    used = factory()
    used.create_group_chat_workflow("review")
    reference = weakref.ref(used)
    del used
    gc.collect()
    assert reference() is None


def test_an_unknown_name_gets_the_closest_the_known_and_the_packages(ready):
    ready()
    with pytest.raises(TopologyError) as caught:
        chat(group="Review")
    assert "did you mean 'review'? Known: 'review'. Packages searched: shop." in str(caught.value)
    assert pickle.loads(pickle.dumps(caught.value)).codes == ("NDL115",)
    with pytest.raises(TopologyError, match="did you mean 'Triage'"):
        factory().create_handoff_workflow("Traige")
    with pytest.raises(TopologyError, match="Writer declares no handoff"):
        factory().create_handoff_workflow("Writer")
    with pytest.raises(TopologyError, match="no pipeline is named 'review'"):
        factory().create_sequential_workflow("review")


def test_a_requested_name_imports_nothing_outside_the_packages(shop):
    shop.write({"outside.py": "raise SystemExit"})
    with pytest.raises(TopologyError, match="NDL101"):
        factory().create_handoff_workflow("outside.Agent")


def test_a_workflow_is_checked_alone_and_validate_checks_everything(shop):
    shop.declare(
        member("Lone", group="solo") + "@handoffs_to('Nobody')\nclass Bare: ...", "shop/x.py"
    )
    assert chat() == ["Writer", "Reviewer"]
    with pytest.raises(TopologyError) as caught:
        factory().validate()
    assert sorted(caught.value.codes) == ["NDL101", "NDL107", "NDL108"]


def test_classes_from_a_script_need_no_package():
    def declare():
        @agent
        @handoffs_to("Second")
        class First: ...

        @agent
        @handoffs_to(First)
        class Second: ...

        return First, Second

    (first, second), (_, rerun_second) = declare(), declare()
    workflow = factory((), agents=[first, second]).create_handoff_workflow("First")
    assert list(workflow.executors) == ["First", "Second"]
    with pytest.raises(TopologyError, match="NDL111"):
        factory((), agents=[first, second]).create_handoff_workflow(
            agent(handoffs_to(first)(handoffs_to(rerun_second)(type("Both", (), {}))))
        )


def test_a_zipped_package_is_reflected(project, monkeypatch):
    with zipfile.ZipFile(project.root / "app.zip", "w") as archive:
        archive.writestr("zipped/__init__.py", "")
        archive.writestr(
            "zipped/agents.py", "from needlr_core import *\n" + member("A") + member("B")
        )
    monkeypatch.syspath_prepend(project.root / "app.zip")
    assert chat("zipped") == ["A", "B"]


KITS = {
    "common/__init__.py": "from .joining import joining",
    "common/joining.py": "from needlr_core import group_chat_member as joining",
    "shop/kit.py": """
        from functools import partial
        import needlr_core as core
        from common import *
        NAME = "review"
        joins = core.group_chat_member
        in_review = partial(
            joins, "review"
        )
        circle = circle.round if False else None
        def logged(cls):
            return cls
        def reviewer(role):
            return joins(NAME, 3)
    """,
}
JOININGS = {
    "plain": ("from needlr_core import *", "group_chat_member('review', 3)"),
    "keywords": ("import needlr_core as n", "n.group_chat_member(order=3, group_name='review')"),
    "sum": ("from needlr_core import *", "group_chat_member('re' + 'view', 3)"),
    "constant": ("from needlr_core import *\nfrom ..kit import NAME", "group_chat_member(NAME, 3)"),
    "alias": ("from needlr_core import (  # (a)\n  group_chat_member as m)", "m('review', 3)"),
    "assigned": ("from ..kit import joins, NAME", "joins(NAME, 3)"),
    "module": ("from .. import kit", "kit.joins('review', 3)"),
    "library": ("import common", "common.joining('review', 3)"),
    "star": ("from shop.kit import *", "joining(NAME, 3)"),
    "partial": ("from shop.kit import in_review", "in_review(3)"),
    "function": ("from shop.kit import reviewer", "reviewer('editor')"),
}


class TestStale:
    @pytest.fixture(autouse=True)
    def _generated(self, shop):
        shop.generate()

    def test_another_order(self, shop):
        shop.declare(member("Writer", 3), "shop/writer.py")
        shared = factory()
        with pytest.warns(StaleGeneratedCodeWarning, match="shop.writer.Writer.*needlr-gen"):
            workflow = helpers().create_review_group_chat_workflow(shared)
        assert list(workflow.executors) == ["Reviewer", "Writer"]
        helpers().create_review_group_chat_workflow(shared)  # It warns once.

    @pytest.mark.parametrize("left_behind", [None, "", "from .moved import Triage"])
    def test_a_moved_class(self, shop, left_behind):
        (shop.root / "shop/triage.py").rename(shop.root / "shop/moved.py")
        shop.write({} if left_behind is None else {"shop/triage.py": left_behind})
        with (
            pytest.warns(StaleGeneratedCodeWarning, match="run `needlr-gen`"),
            pytest.raises(TopologyError, match=r"did you mean 'shop.moved.Triage'"),
        ):
            helpers().create_triage_handoff_workflow(factory())

    def test_a_class_that_is_gone(self, shop):
        shop.write({"shop/writer.py": ""})
        with pytest.warns(StaleGeneratedCodeWarning), pytest.raises(TopologyError, match="NDL108"):
            chat()

    def test_a_workflow_that_it_lacks(self, shop):
        shop.declare(member("A", group="new") + member("B", group="new"), "shop/new.py")
        with pytest.warns(StaleGeneratedCodeWarning):
            assert chat(group="new") == ["A", "B"]

    def test_a_factory_that_has_built_the_workflow_sees_a_member_once_it_is_imported(self, shop):
        shared = factory()
        assert len(shared.create_group_chat_workflow("review").executors) == 2
        shop.declare(member("Editor", 3), "shop/editor.py")
        importlib.import_module("shop.editor")
        with pytest.warns(StaleGeneratedCodeWarning):
            assert len(shared.create_group_chat_workflow("review").executors) == 3

    @pytest.mark.parametrize(("imports", "decorator"), JOININGS.values(), ids=JOININGS)
    def test_a_member_that_nobody_imported_is_found(self, shop, imports, decorator):
        shop.write(KITS).write(
            {
                "shop/late/editor.py": f"from needlr_core import agent\n{imports}\n"
                f"@agent\n@{decorator}\nclass Editor: ..."
            }
        )
        with pytest.warns(StaleGeneratedCodeWarning, match="Editor"):
            assert chat() == ["Writer", "Reviewer", "Editor"]

    def test_a_listed_module_that_joins_another_workflow_is_found(self, shop):
        shop.edit(
            "shop/billing.py", "class Billing", "@group_chat_member('review', 3)\nclass Billing"
        )
        with pytest.warns(StaleGeneratedCodeWarning, match="Billing"):
            assert chat() == ["Writer", "Reviewer", "Billing"]

    def test_a_member_with_no_source_is_found(self, shop):
        source = shop.declare(member("Editor", 3), "editor.py").root / "editor.py"
        py_compile.compile(source, shop.root / "shop/editor.pyc")
        with pytest.warns(StaleGeneratedCodeWarning, match="Editor"):
            assert chat() == ["Writer", "Reviewer", "Editor"]

    def test_the_search_ends_in_a_web_of_star_imports(self, shop):
        stars = "".join(f"from shop.web.{name} import *\n" for name in [*"abcd", "gone"])
        shop.write({f"shop/web/{name}.py": stars for name in ["__init__", *"abcd"]})
        shop.write({"shop/user.py": "from .web.a import b\n@b.c.register\nclass User: ..."})
        assert chat() == ["Writer", "Reviewer"]

    def test_a_module_that_cannot_join_is_not_imported(self, shop):
        other = """
            from dataclasses import dataclass
            from needlr_core import agent, group_chat_member, sequence_member
            from .kit import logged, circle
            raise SystemExit
            @agent
            @group_chat_member("other")
            @sequence_member("review", 1)
            @dataclass
            @logged
            @circle.round
            class Other: ...
        """
        shop.write(KITS).write({"shop/other.py": other})
        assert chat() == ["Writer", "Reviewer"]

    def test_validate_finds_a_member_that_nobody_imported(self, shop):
        shop.declare(member("Editor", 3), "shop/editor.py")
        with pytest.warns(StaleGeneratedCodeWarning, match="Editor"):
            factory().validate()

    @pytest.mark.parametrize(
        ("new", "reason"),
        [("NEEDLR_FORMAT = 3", "format 3"), ("<<<<<<< HEAD", "cannot be imported")],
    )
    def test_a_newer_or_broken_module(self, shop, new, reason):
        shop.edit("shop/needlr_generated.py", "NEEDLR_FORMAT = 2", new)
        with pytest.warns(StaleGeneratedCodeWarning, match=reason):
            assert chat() == ["Writer", "Reviewer"]


SCRIPT = """
    from needlr_core.testing import ScriptedChatClient
    print("run")
    @agent
    @sequence_member("bake", 1)
    class Baker: ...
    if __name__ == "__main__":
        configure = lambda cls: print(cls is Baker)
        factory = WorkflowFactory(ScriptedChatClient({{}}), packages={!r}, configure=configure)
        factory.create_sequential_workflow("bake")
"""


@pytest.mark.parametrize("is_generated", [True, False])
@pytest.mark.parametrize(
    ("path", "package", "command"),
    [
        ("bakery/main.py", "bakery", ["-m", "bakery.main"]),
        ("bakery/main.py", "bakery", ["bakery/main.py"]),
        ("bakery.py", "bakery", ["bakery.py"]),
    ],
)
def test_a_script_has_one_copy_of_its_agents(project, path, package, command, is_generated):
    project.declare(SCRIPT.format(package), path)
    if is_generated:
        project.generate()
    done = project.python(*command, env={"PYTHONPATH": str(project.root)})
    assert (done.stdout.split(), done.stderr) == (["run", "True"], "")


class TestNotebook:
    BILLING = "@agent(instructions={!r})\nclass Billing: ..."
    TRIAGE = "@agent\n@handoffs_to({})\nclass Triage: ..."
    FIRST = "@graph_node('g')\ndef first(text: str) -> str: return text"
    SECOND = "@graph_node('g', after=first)\ndef second(text: str) -> str: return text"

    @pytest.fixture
    def cells(self, monkeypatch):
        """Runs cells, and returns the notebook."""
        notebook = ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", notebook)

        def run(*cells):
            for cell in ("from needlr_core import *", *cells):
                exec(cell, vars(notebook))
            return notebook

        return run

    def test_a_node_that_is_defined_again(self, cells):
        names = cells(self.FIRST, self.SECOND, self.FIRST)
        with pytest.raises(TopologyError, match="run the cell of second again") as raised:
            factory((), agents=[names.first, names.second]).create_graph_workflow("g")
        assert raised.value.codes == ("NDL152",)
        cells(self.SECOND)
        factory((), agents=[names.first, names.second]).create_graph_workflow("g")

    def test_a_target_that_is_defined_again(self, cells):
        names, shared = (
            cells(self.BILLING.format("Old"), self.TRIAGE.format("Billing")),
            factory(()),
        )
        shared.create_handoff_workflow(names.Triage)
        cells(self.BILLING.format("New"))
        with pytest.raises(TopologyError, match="run the cell of Triage again"):
            shared.create_handoff_workflow(names.Triage)
        shared.create_handoff_workflow(cells(self.TRIAGE.format("Billing")).Triage)

    def test_a_factory_that_holds_the_old_definition(self, cells):
        names = cells(self.BILLING.format("Old"), self.TRIAGE.format("'Billing'"))
        shared = factory((), agents=[names.Triage, names.Billing])
        shared.create_handoff_workflow("Triage")
        cells(self.BILLING.format("New"))
        with pytest.raises(TopologyError, match="make the factory again"):
            shared.create_handoff_workflow("Triage")

    def test_old_definitions_can_be_used_on_purpose(self, cells):
        both = self.BILLING.format("Old"), self.TRIAGE.format("Billing")
        old = cells(*both).Triage
        cells(*both)
        assert list(factory(()).create_handoff_workflow(old).executors) == ["Triage", "Billing"]
