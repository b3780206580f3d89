"""A rule in Markdown, for `needlr-gen explain` and for the docs. Run it to print the docs page."""

from needlr_core.topology.rules import RULES, Rule

_INTRODUCTION = """\
# Rules

<!-- Generated from needlr_core/topology/ by `make docs`. Do not edit. -->

`needlr-gen explain CODE` prints one entry of this page. Each example is the body of
`shop/agents.py`, with the names from `needlr_core` imported; a comment that holds only a path
starts another file.

| Codes | About | Checked by |
|---|---|---|
| NDL0xx | Files. These cannot be ignored. | `needlr-gen` |
| NDL1xx | The topology | Both, except as noted below |
| NDL2xx | What cannot be read without running the code | `needlr-gen` |
| NDL3xx | Warnings, which fail only with `--strict` | `needlr-gen` |

Only `needlr-gen` checks NDL104.
Only the factory checks NDL115 to NDL118, NDL122, NDL150 and NDL151.
"""


def explain(rule: Rule) -> str:
    return (
        f"## {rule.code}: {rule.title}\n\n"
        f"Severity: {'error' if rule.is_error else 'warning'}. Hint: {rule.hint}.\n\n"
        f"Wrong:\n\n```python\n{rule.wrong}```\n\n"
        f"Right:\n\n```python\n{rule.right}```\n"
    )


def rules_page() -> str:
    return "\n".join([_INTRODUCTION, *map(explain, RULES.values())])


if __name__ == "__main__":
    print(rules_page(), end="")
