"""`generate --watch`, on the real file system."""

import asyncio
import json
import re
import signal
import sys

from tests.support.projects import REPOSITORY, Project

STAGE = "@agent\n@sequence_member({!r}, 1)\nclass {}: ..."


async def test_it_follows_edits_and_outlives_errors(tmp_path):
    project = Project(tmp_path / "node_modules/project").declare(STAGE.format("news", "A"))
    project.declare(STAGE.format("far", "B"), "../outside/lib/b.py")
    watcher = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "needlr_codegen", "generate", "--watch"),
        cwd=project.root,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )

    async def says(text):
        await asyncio.wait_for(watcher.stdout.readuntil(text.encode()), 60)

    try:
        await says("Watching")
        assert "create_news" in project.read()
        old = project.read()
        project.declare("@agent\nclass (")
        await says("NDL001")
        project.write({"pyproject.toml": "[tool"})
        await says("NDL004")
        project.configure().declare(STAGE.format("wire", "A"))
        await says("Wrote shop/")
        assert "create_wire" in project.read()
        project.write({"shop/needlr_generated.py": old})  # As `git checkout` may do.
        await says("Wrote shop/")
        assert "create_wire" in project.read()

        project.configure(paths=[".", "../outside/lib"])
        await says("Watching")
        project.declare(STAGE.format("near", "B"), "../outside/lib/b.py")
        await says("Wrote")
        assert "create_near" in project.read("../outside/lib/needlr_generated.py")

        watcher.send_signal(signal.SIGINT)
        assert await asyncio.wait_for(watcher.wait(), 60) == 0
    finally:
        if watcher.returncode is None:
            watcher.kill()
            await watcher.wait()


async def test_the_task_for_vs_code_matches_what_it_prints(tmp_path):
    page = (REPOSITORY / "docs/editor.md").read_text()
    (task,) = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])["tasks"]
    pattern, background = (task["problemMatcher"][key] for key in ("pattern", "background"))
    project = Project(tmp_path).declare(
        "\n".join([STAGE.format("news", "A"), STAGE.format("news", "B"), "@agent\nclass C: ..."])
    )
    watcher = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "needlr_codegen", *task["command"].split()[1:]),
        cwd=project.root,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        printed = await asyncio.wait_for(watcher.stdout.readuntil(b"\nWatching"), 60)
    finally:
        watcher.kill()
        await watcher.wait()

    first, *lines, last, _ = printed.decode().splitlines()
    assert re.match(background["beginsPattern"], first)
    assert re.match(background["endsPattern"], last)
    fields = ("line", "column", "code", "severity", "message")
    matched = [
        [found[pattern[key]] or task["problemMatcher"][key] for key in ("file", *fields)]
        for line in lines
        if (found := re.match(pattern["regexp"], line))
    ]
    problems = project.problems()
    assert matched == [[str(each[key]) for key in ("path", *fields)] for each in problems]
    assert {each["severity"] for each in problems} == {"error", "warning"}
