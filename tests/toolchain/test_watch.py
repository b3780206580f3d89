"""`generate --watch`, on the real file system."""

import asyncio
import signal
import sys

from tests.support.projects import Project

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
        project.declare("@agent\nclass (")
        await says("NDL001")
        project.write({"pyproject.toml": "[tool"})
        await says("NDL004")
        project.configure().declare(STAGE.format("wire", "A"))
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
