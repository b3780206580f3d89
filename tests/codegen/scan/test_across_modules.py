"""Mistakes that no single file shows."""

import pytest

WRAPPERS = {
    "function": "def reviewer(cls): return agent(group_chat_member('g')(cls))",
    "value": "reviewer = group_chat_member('g')",
}


def routing(imports, name, target):
    return f"{imports}\n@agent\n@handoffs_to({target})\nclass {name}: ..."


@pytest.mark.parametrize("wrapper", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("settings", [{"exclude": ["kit"]}, {"paths": ["shop"]}])
def test_a_wrapper_cannot_hide_a_member_by_being_left_out(project, wrapper, settings):
    project.declare(wrapper, "kit.py").configure(**settings)
    project.write({"shop/other.py": "import kit\n@print\nclass D: ..."})
    assert project.errors() == []
    project.write({"shop/c.py": "from kit import reviewer as r\n@r\nclass C: ..."})
    assert project.errors() == [("NDL202", "shop/c.py", 2)]


def test_a_wrapper_stops_the_packages_that_import_it(project):
    project.declare(WRAPPERS["value"], "kit.py")
    project.write({"shop/c.py": "from kit import reviewer\n@reviewer\nclass C: ..."})
    assert project.errors("shop") == [("NDL202", "kit.py", 2)]


@pytest.mark.parametrize("ring", ["ab", "abc"])
def test_class_targets_round_a_ring_of_modules(project, ring):
    for name, target in zip(ring, ring[1:] + ring[0], strict=True):
        source = routing(f"from shop import {target}", name.upper(), f"{target}.{target.upper()}")
        project.declare(source, f"shop/{name}.py")
    assert project.errors() == [("NDL104", f"shop/{name}.py", 4) for name in ring]
    assert "circular import" in project.python("-c", "import shop.a").stderr


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_target_from_a_package_that_is_still_being_imported(project, order):
    project.declare(routing("from shop import B", "A", "B"), "shop/a.py")
    project.declare("@agent\nclass B: ...", "shop/b.py")
    project.write({"shop/__init__.py": "".join(f"from .{n} import {n.upper()}\n" for n in order)})
    python_fails = project.python("-c", "import shop").returncode != 0
    assert python_fails == (order == "ab")
    project.gen()
    assert project.errors() == [("NDL104", "shop/a.py", 4)] * python_fails


@pytest.mark.parametrize(
    "body", ["class {0}:\n    G = {1}.G", "class {0}({1}): ...", "class {0}({1}):\n    G = 'g'"]
)
def test_classes_defined_in_terms_of_each_other(project, body):
    project.write({"shop/b.py": "from . import a\n" + body.format("Y", "a.X")})
    project.write({"shop/a.py": "from . import b\n" + body.format("X", "b.Y")})
    project.declare("from .a import X\n@agent(name=X.G)\nclass A: ...")
    assert project.errors() == [("NDL201", "shop/agents.py", 3)]


def test_a_syntax_error_brings_no_false_errors_and_hides_no_real_ones(project):
    member = "@agent\n@group_chat_member('review')\n"
    project.declare(member + "@handoffs_to('Billing')\n@handoffs_to('Nobody')\nclass A: ...")
    project.declare(member + "class Billing: (", "shop/b.py")
    assert project.errors() == [("NDL101", "shop/agents.py", 5), ("NDL001", "shop/b.py", 4)]


def test_a_script_can_use_its_own_helper(project):
    run = """
if __name__ == "__main__":
    from main_needlr_generated import create_a_handoff_workflow as create
    from needlr_core.testing import ScriptedChatClient
    print(*create(WorkflowFactory(ScriptedChatClient({}), agents=[A, B])).executors)
"""
    project.declare(routing("@agent\nclass B: ...", "A", "B") + run, "main.py").generate()
    assert project.python("main.py").stdout == project.python("-m", "main").stdout == "A B\n"


@pytest.mark.parametrize("names", [("agent", "sequence_member"), ("*", "*")])
def test_decorators_may_come_from_the_files_that_define_them(project, names):
    imports = "from needlr_core.decorators.{} import {}\n"
    source = "".join(map(imports.format, ("roles", "teams"), names))
    project.write({"shop/a.py": f"{source}@agent\n@sequence_member('news', 1)\nclass A: ..."})
    assert project.workflows() == {"news": ["A"]}
