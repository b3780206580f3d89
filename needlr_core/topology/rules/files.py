"""The rules about files, folders and the configuration."""

from .examples import (
    GOOD_STAGE,
    module,
)
from .rule import Rule

SYNTAX = Rule(
    "NDL001",
    "A file that declarations may depend on is not valid Python",
    "cannot parse this file: {problem}",
    "fix the file, or add its module to `exclude`",
    wrong="@agent\nclass Writer\n",
    right=GOOD_STAGE,
)
TOO_COMPLEX = Rule(
    "NDL002",
    "A file that must be parsed is too large or nested too deeply",
    "this file {problem}",
    "move the data or the long expression to a module of its own",
    wrong=module("TABLE = [...]  # More than 2 MB of it.\n", GOOD_STAGE),
    right=module("from shop.tables import TABLE\n", GOOD_STAGE),
)
FILE_ACCESS = Rule(
    "NDL003",
    "A file or folder cannot be read or written",
    "cannot {action} this: {problem}",
    "check its permissions, or add it to `exclude`",
    wrong="# chmod 000 shop/agents.py\n",
    right="# chmod 644 shop/agents.py\n",
)
BAD_CONFIG = Rule(
    "NDL004",
    "The configuration is wrong",
    "{problem}",
    "[tool.needlr] takes the lists `paths`, `exclude` and `ignore`, and `factory` and `store`",
    wrong='# pyproject.toml\n[tool.needlr]\npath = "shop"\n',
    right='# pyproject.toml\n[tool.needlr]\npaths = ["."]\n',
)
FOREIGN_OUTPUT = Rule(
    "NDL005",
    "A file of your own has the generated module's name",
    "this file does not have the needlr-gen header, so it is not overwritten",
    "rename or delete it",
    wrong=module(GOOD_STAGE, "# shop/needlr_generated.py\nMINE = 1\n"),
    right=module(GOOD_STAGE, "# shop/mine.py\nMINE = 1\n"),
)
STALE_OUTPUT = Rule(
    "NDL006",
    "`check` found a generated module stale or missing",
    "this generated module is {state}",
    "run `needlr-gen generate`, and commit what it writes",
    wrong=module("# Declared since needlr-gen last ran.", GOOD_STAGE),
    right=module("# Declared, and then generated.", GOOD_STAGE),
)
GUESSED_LAYOUT = Rule(
    "NDL306",
    "A folder may be a source root or a namespace package",
    "{problem}",
    "list the packages in [tool.needlr] `paths`",
    wrong="# backend/app/__init__.py\n" + GOOD_STAGE,
    right=module(
        '# pyproject.toml\n[tool.needlr]\npaths = ["backend/app"]\n',
        "# backend/app/__init__.py\n" + GOOD_STAGE,
    ),
    is_error=False,
)
