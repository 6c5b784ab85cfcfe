"""Engines propose answers. `auto` tries those that take a problem in the order of this table."""

from cvxreg.engines.active_set.engine import ACTIVE_SET
from cvxreg.engines.base import Engine
from cvxreg.engines.conic.engine import CONIC
from cvxreg.engines.descent.engine import DESCENT
from cvxreg.engines.interior.engine import BANDED, INTERIOR
from cvxreg.engines.isotonic import ISOTONIC
from cvxreg.engines.newton import NEWTON
from cvxreg.engines.pricing import PRICING
from cvxreg.engines.quantile.engine import QUANTILE
from cvxreg.engines.smooth import LAPACK
from cvxreg.engines.solvers.engine import CLARABEL, ECOS, OSQP
from cvxreg.engines.within import within

_DIRECT = (LAPACK, ISOTONIC, BANDED, DESCENT, ACTIVE_SET, NEWTON, QUANTILE, PRICING, INTERIOR, CONIC, CLARABEL, OSQP)
AUTOMATIC = (within(_DIRECT), *_DIRECT)
ENGINES: dict[str, Engine] = {engine.name: engine for engine in (*AUTOMATIC, ECOS)}  # ECOS is GPL: only by name
