"""Links: what turns a tree's (n_rows, n_outputs) outputs into predictions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import log_expit, log_softmax

# A smaller probability counts as this one, so that its logit is finite.
_MIN_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Link(ABC):
    """`name` stands for the link in a model file."""

    name: ClassVar[str]

    @abstractmethod
    def inverse(self, output: np.ndarray) -> np.ndarray:
        """The predicted target or, for classes, a number in proportion to each one's chance."""

    def forward(self, prediction: np.ndarray) -> np.ndarray:
        """An output that gives these values or class probabilities."""
        return np.log(prediction)

    def slope(self, output: np.ndarray) -> np.ndarray | float:
        """The derivative of a regressor's `inverse`."""
        return 1.0

    def probabilities(self, output: np.ndarray) -> np.ndarray:
        """Each class's probability, as (n_rows, n_classes)."""
        # A sum of trees that hold probabilities can leave the simplex.
        positive = np.maximum(self.inverse(output), 0)
        # Along so short an axis, einsum adds several times as fast as `sum`.
        positive /= np.einsum("ij->i", positive)[:, None]
        return positive

    def predictions(self, output: np.ndarray, has_classes: bool) -> np.ndarray:
        """A classifier's probabilities, or a regressor's values."""
        return self.probabilities(output) if has_classes else self.inverse(output)

    def log_probabilities(self, output: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities(output))

    def logits(self, output: np.ndarray) -> np.ndarray:
        """One logit per class or, for two classes, only that of the second."""
        return output


class Identity(Link):
    """The output is the target, or one probability per class."""

    name = "identity"

    def inverse(self, output: np.ndarray) -> np.ndarray:
        return output

    def forward(self, prediction: np.ndarray) -> np.ndarray:
        return prediction

    def logits(self, output: np.ndarray) -> np.ndarray:
        logits = np.log(np.maximum(self.probabilities(output), _MIN_PROBABILITY))
        return np.diff(logits) if logits.shape[1] == 2 else logits


class Log(Link):
    """The output is the logarithm of the target's mean."""

    name = "log"

    def inverse(self, output: np.ndarray) -> np.ndarray:
        return np.exp(output)

    def slope(self, output: np.ndarray) -> np.ndarray:
        return np.exp(output)


class Softmax(Link):
    """The output is one logit per class."""

    name = "softmax"

    def inverse(self, output: np.ndarray) -> np.ndarray:
        return np.exp(output - output.max(axis=1, keepdims=True))

    def log_probabilities(self, output: np.ndarray) -> np.ndarray:
        return log_softmax(output, axis=1)


class Logistic(Link):
    """The one output is the logit of the second of two classes."""

    name = "logistic"

    def inverse(self, output: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(output * [-1, 1], 0))

    def forward(self, prediction: np.ndarray) -> np.ndarray:
        return np.diff(np.log(prediction))

    def log_probabilities(self, output: np.ndarray) -> np.ndarray:
        return log_expit(output * [-1, 1])


IDENTITY, LOG, LOGISTIC, SOFTMAX = Identity(), Log(), Logistic(), Softmax()
LINKS = {link.name: link for link in (IDENTITY, LOG, LOGISTIC, SOFTMAX)}
