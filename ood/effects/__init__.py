"""What one site adds to any model's linear predictor: its prior, its posterior, and predictions under either.

The effects may be a vector, such as an intercept per class or random slopes. NumPy and SciPy only.
"""

from ood.effects.context import Context, Summary
from ood.effects.posterior import Effects, Prior, Sites, Terms, posterior
from ood.effects.responses import Response
from ood.effects.spread import Spread

__all__ = ["Context", "Effects", "Prior", "Response", "Sites", "Spread", "Summary", "Terms", "posterior"]
