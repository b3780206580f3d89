"""The parser process: when it starts, how it ends, and what a long-lived caller may rely on."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from needlr_codegen.scan.parse.process import ParserProcess
from needlr_codegen.scan.parse.summary import summary_from_json
from needlr_codegen.scan.parse.text import ParseError

STAGE = "@agent\n@sequence_member('news', 1)\nclass Writer: ...\n"
SLOW = b"x = [1, 2, 3]\n" * 30_000
COUNT_PROCESSES = """
import atexit, os, sys
del os.fork
started = []
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and started.append(event))
atexit.register(lambda: print(len(started)))
from needlr_codegen.cli.commands import main
main()
"""


@pytest.fixture
def children(monkeypatch):
    started, start = [], subprocess.Popen

    def record(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", record)
    return started


@pytest.fixture
def parser(children):
    with ParserProcess() as parser:
        yield parser


def class_in(request):
    return summary_from_json(request.result()).classes[0].name


def on_start(monkeypatch, folder, code):
    """Make each child run this code before its own."""
    (folder / "sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(folder))


def test_a_run_starts_one_process_and_none_with_nothing_to_parse(project):
    def processes():
        done = project.python("-c", COUNT_PROCESSES)
        assert (done.returncode, done.stderr) == (0, "")
        return int(done.stdout.split()[-1])

    project.write({"shop/plain.py": "x = 1", "shop/run.py": "from needlr_core import Flow"})
    assert processes() == 0
    project.declare(STAGE).declare(STAGE.replace("news", "sport"), "shop/more.py")
    assert [processes(), processes()] == [1, 0]
    project.write({"shop/plain.py": "x = 2"})
    assert processes() == 0


def test_threads_share_one_child_and_each_gets_its_own_answer(parser, children):
    def parse(name):
        return class_in(parser.submit(f"class {name}: ...\n{'#' * 5000}".encode()))

    names = [f"C{n}" for n in range(200)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(parse, names)) == names
    assert len(children) == 1


def test_a_crash_refuses_only_the_file_that_was_being_parsed(parser, children):
    before, slow, after = map(parser.submit, [b"class A: ...", SLOW, b"class B: ..."])
    assert class_in(before) == "A"
    children[0].kill()
    with pytest.raises(ParseError, match="crashed the parser"):
        slow.result()
    assert class_in(after) == "B"


def test_a_child_that_died_while_idle_is_replaced(parser, children):
    parser.submit(b"").result()
    children[0].kill()
    children[0].wait()
    assert class_in(parser.submit(b"class A: ...")) == "A"


def test_a_file_that_takes_too_long_is_refused(parser, monkeypatch, tmp_path):
    shorten = "import needlr_codegen.scan.parse.process as p; p.MAX_SECONDS = 0.01"
    on_start(monkeypatch, tmp_path, shorten)
    with pytest.raises(ParseError, match="longer than its limit"):
        parser.submit(SLOW).result()


def test_closing_ends_the_child_and_leaves_nobody_waiting(parser, children):
    first, slow = parser.submit(b""), parser.submit(SLOW)
    first.result()
    parser.close()
    assert children[0].returncode is not None
    with pytest.raises(ParseError, match="was closed"):
        slow.result()
    assert class_in(parser.submit(b"class A: ...")) == "A"


def test_a_child_that_cannot_start_says_why(parser, monkeypatch, tmp_path):
    on_start(monkeypatch, tmp_path, "import sys; sys.modules['libcst'] = None")
    with pytest.raises(ParseError, match=r"cannot run: ModuleNotFoundError.*libcst"):
        parser.submit(b"").result()


def test_what_the_child_prints_goes_nowhere(parser, monkeypatch, tmp_path, capfd):
    on_start(monkeypatch, tmp_path, "import os; os.write(1, b'[out'); os.write(2, b'[err')")
    assert class_in(parser.submit(b"class A: ...")) == "A"
    assert capfd.readouterr() == ("", "")


def test_the_child_ends_when_its_parent_is_killed(project, monkeypatch, tmp_path):
    killed = """
import os, signal
from needlr_codegen.scan.parse.process import ParserProcess
ParserProcess().submit(b"").result()
os.kill(os.getpid(), signal.SIGKILL)
"""
    # Only the child is run with -P. It keeps this named pipe open for as long as it lives.
    os.mkfifo(pipe := tmp_path / "alive")
    on_start(
        monkeypatch, tmp_path, f"import sys\nif sys.flags.safe_path: f = open({str(pipe)!r}, 'w')"
    )
    until_it_ends = threading.Thread(target=pipe.read_bytes, daemon=True)
    until_it_ends.start()
    assert project.python("-c", killed).returncode == -signal.SIGKILL
    until_it_ends.join(60)
    assert not until_it_ends.is_alive()


def declare_chain(project, first, link, last, length):
    chain = [link.format(n=n, next=n + 1) for n in range(length)]
    project.declare("\n".join([first, *chain, STAGE.replace("'news'", last.format(length))]))


CHAINS = {
    "names": ("n0 = 'news'", "n{next} = n{n}", "n{}", 100),
    "deep expressions": ("n0 = 'news'", "n{next} = n{n}" + " + ''" * 38, "n{}", 10),
    "inherited": ("class C0: NAME = 'news'", "class C{next}(C{n}): ...", "C{}.NAME", 100),
}
OWN_ATTRIBUTE = ("class C0: ...", "class C{next}(C{n}): NAME = 'news'", "C{}.NAME", 1000)


@pytest.mark.parametrize("chain", [*CHAINS.values(), OWN_ATTRIBUTE], ids=[*CHAINS, "own attribute"])
def test_long_chains_need_no_process_wide_limits(project, monkeypatch, chain):
    declare_chain(project, *chain)
    monkeypatch.delattr(sys, "setrecursionlimit")
    monkeypatch.delattr(threading, "stack_size")
    assert project.workflows() == {"news": ["Writer"]}


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_a_chain_that_is_too_long_to_follow_is_reported(project, chain):
    declare_chain(project, *chain[:3], chain[3] * 10)
    [problem] = [found for found in project.problems() if found["severity"] == "error"]
    assert problem["code"] == "NDL002"
    assert "too long a chain" in problem["message"]


def test_a_long_chain_of_names_that_are_defined_too_late(project):
    chain = [f"n{n} = n{n + 1}.a" for n in range(50)]
    project.declare("\n".join([*chain, "n50 = 'news'", STAGE.replace("'news'", "n0")]))
    [problem] = [each for each in project.problems() if each["severity"] == "error"]
    assert "is not defined until later" in problem["message"]


def test_a_graph_node_with_a_long_chain_of_bases(project):
    chain = [f"class C{n + 1}(C{n}): ..." for n in range(1000)]
    node = "@agent\n@graph_node('news')\nclass Writer(C1000): ..."
    project.declare("\n".join(["class C0: ...", *chain, node])).generate()
    assert "news" in project.read()
