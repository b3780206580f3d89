"""The hooks, installed and run by the real pre-commit."""

import json
import sysconfig


def test_check_and_generate(sample, release, git, tmp_path):
    hooks = [{"id": "needlr-generate"}, {"id": "needlr-check"}]
    repo = {"repo": str(release), "rev": git(release, "rev-parse", "HEAD"), "hooks": hooks}
    sample.write({".pre-commit-config.yaml": json.dumps({"repos": [repo]})})
    git(sample.root, "init", "-q")
    env = {
        "PRE_COMMIT_HOME": str(tmp_path / "hooks"),
        # The hook's dependencies come from the tests' environment, so that no index is needed.
        "PYTHONPATH": sysconfig.get_path("purelib"),
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one backwards.
        "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
    }

    def run(hook, *options):
        git(sample.root, "add", "--all")
        done = sample.python("-m", "pre_commit", "run", f"needlr-{hook}", *options, env=env)
        return done.returncode, done.stdout

    status, output = run("check")
    assert (status, "needlr_generated.py is missing" in output) == (1, True), output
    assert [run("generate")[0], run("check")[0]] == [0, 0]

    assert "No hook with id" in run("generate", "--hook-stage=post-commit")[1]

    git(sample.root, "commit", "-qm", "Add the agents")
    (sample.root / "shop/agents.py").unlink()
    assert "is stale" in run("check")[1]
    assert "files were modified by this hook" in run("generate")[1]
    assert run("check")[0] == 0
