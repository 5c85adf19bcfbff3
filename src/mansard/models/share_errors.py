"""How far a model's shares were from the truth on labelled photos."""

import math

from pydantic import BaseModel, ConfigDict, Field


class ShareError(BaseModel):
    """Of one class, as the predicted share less the true one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    bias: float
    spread: float = Field(ge=0)
    root_bias: float
    """The same for the shares' square roots, whose error varies far less with their size."""
    root_margin: float = Field(ge=0)
    """Half of the width of a 95% prediction interval on that scale."""

    def interval(self, share: float) -> tuple[float, float]:
        """Where the true share lies, stretched if need be to hold the predicted one."""
        centre = math.sqrt(share) - self.root_bias
        low, high = (min(max(centre + side * self.root_margin, 0), 1) ** 2 for side in (-1, 1))
        return min(low, share), max(high, share)


class ShareErrors(BaseModel):
    model_config = ConfigDict(frozen=True)

    measured_on: str
    images: int
    classes: dict[str, ShareError]
