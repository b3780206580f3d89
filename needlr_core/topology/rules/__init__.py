"""Every rule, by its name (`rules.UNKNOWN_TARGET`) and by its code (`RULES["NDL101"]`).

Each file here holds the rules about one subject. A rule that you add to one is listed at once.
"""

from .agents import *  # noqa: F403
from .files import *  # noqa: F403
from .functions import *  # noqa: F403
from .graphs import *  # noqa: F403
from .members import *  # noqa: F403
from .reading import *  # noqa: F403
from .rule import Rule as Rule
from .targets import *  # noqa: F403
from .workflows import *  # noqa: F403

RULES = {rule.code: rule for rule in sorted(v for v in globals().values() if isinstance(v, Rule))}
