"""One of several categories."""

import pymc as pm

from modelcheck.model.forms.base import Form, Known
from modelcheck.model.outcome import Support


class Categories(Form):
    """Categories, scored in the order of their numbers."""

    distributions = (pm.Categorical,)

    def support(self, known: Known) -> Support | None:
        return None
