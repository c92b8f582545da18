"""How a row is shared among fuzzy clusters."""

import math
from typing import NamedTuple


class MembershipRule(NamedTuple):
    """Memberships are in proportion to the squared distances to the power ``-1 / (m - 1)`` (Bezdek 1981).

    A noise cluster lies at one distance from every row, and takes its share like any other (Davé 1991).
    """

    m: float
    noise: float = math.inf  # the squared distance to the noise cluster; infinite if there is none

    @property
    def has_noise(self) -> bool:
        return self.noise < math.inf
