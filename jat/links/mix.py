"""The mix: a small network that turns a candidate's signals into one score.

It is linear, plus one narrow hidden layer, and is fitted so that the softmax over each source's shortlist gives much
to the held-out links.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

_HIDDEN = 12
_LINEAR_PENALTY = 10.0  # The penalties are in units of one source's loss, so they fade as the sources grow many.
_HIDDEN_PENALTY = 20.0
_MOST_STEPS = 80
_SOURCES_AT_ONCE = 64  # Their hidden rows then stay in the processor's cache.


class Examples(NamedTuple):
    inputs: np.ndarray  # float32 [sources, slots, inputs]
    is_candidate: np.ndarray  # [sources, slots]. A short list is padded.
    is_link: np.ndarray  # [sources, slots]

    def of(self, sources: np.ndarray | slice) -> "Examples":
        return Examples(*(array[sources] for array in self))


@dataclass(frozen=True)
class Mix:
    """The score of inputs x is x @ first[:, 0] + relu(x @ first[:, 1:] + bias) @ second."""

    first: np.ndarray
    bias: np.ndarray
    second: np.ndarray

    def scores(self, inputs: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
        """Returns each candidate's share of its source's next link. A source's shares add up to 1."""
        return _softmax(self._forward(inputs)[0], is_candidate)

    def _forward(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = inputs.reshape(-1, inputs.shape[2])
        hidden = rows @ self.first[:, 1:]
        hidden += self.bias
        np.maximum(hidden, 0, out=hidden)
        return (rows @ self.first[:, 0] + hidden @ self.second).reshape(inputs.shape[:2]), hidden

    @classmethod
    def fit(cls, examples: Examples, seed: int = 0) -> Self:
        """Each source with a link on its shortlist counts the same, as it does in the metrics."""
        from scipy.optimize import minimize

        examples = examples.of(np.flatnonzero(examples.is_link.any(1)))
        width = examples.inputs.shape[2]
        sample = examples.inputs[:1000][examples.is_candidate[:1000]]
        centre = sample.mean(0) if len(sample) else np.zeros(width, np.float32)
        spread = np.maximum(sample.std(0), 0.1) if len(sample) else np.ones(width, np.float32)
        examples.inputs[:] -= centre
        examples.inputs[:] /= spread
        start = np.random.default_rng(seed).normal(0, 0.1, width * (1 + _HIDDEN) + 2 * _HIDDEN)
        penalties = np.full(len(start), _HIDDEN_PENALTY)
        penalties[: width * (1 + _HIDDEN) : 1 + _HIDDEN] = _LINEAR_PENALTY
        usual = np.zeros(len(start))
        usual[0] = spread[0]  # With few examples, the order stays near that of the first input.
        count = max(len(examples.inputs), 1)

        def objective(numbers: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = cls._from_numbers(numbers).loss_and_gradient(examples)
            offsets = numbers - usual
            return (loss + penalties @ offsets**2 / 2) / count, (gradient + penalties * offsets) / count

        found = minimize(
            objective, usual + start, method="L-BFGS-B", jac=True, options={"maxfun": _MOST_STEPS, "ftol": 1e-6}
        )
        mix = cls._from_numbers(found.x)
        first = mix.first / spread[:, None]
        return cls(first, mix.bias - centre @ first[:, 1:], mix.second)

    @classmethod
    def _from_numbers(cls, numbers: np.ndarray) -> Self:
        first, bias, second = np.split(numbers.astype(np.float32), [-2 * _HIDDEN, -_HIDDEN])
        return cls(first.reshape(-1, 1 + _HIDDEN), bias, second)

    def loss_and_gradient(self, examples: Examples) -> tuple[float, np.ndarray]:
        """Returns the summed cross-entropy, and its gradient by `first`, `bias` and `second`, end to end."""
        loss = 0.0
        by_first = np.zeros(self.first.shape)
        by_bias = np.zeros(len(self.bias))
        by_second = np.zeros(len(self.second))
        for start in range(0, len(examples.inputs), _SOURCES_AT_ONCE):
            inputs, is_candidate, is_link = examples.of(slice(start, start + _SOURCES_AT_ONCE))
            wanted = is_link / is_link.sum(1, keepdims=True, dtype=np.float32)
            logits, hidden = self._forward(inputs)
            shares = _softmax(logits, is_candidate)
            loss -= float(wanted[is_link] @ np.log(np.maximum(shares[is_link], 1e-35)))
            by_logit = (shares - wanted).reshape(-1)
            rows = inputs.reshape(len(by_logit), -1)
            by_hidden = (hidden > 0).astype(np.float32)
            by_bias += by_logit @ by_hidden * self.second
            by_hidden *= by_logit[:, None]
            by_first[:, 0] += by_logit @ rows
            by_first[:, 1:] += rows.T @ by_hidden * self.second
            by_second += by_logit @ hidden
        return loss, np.concatenate([by_first.reshape(-1), by_bias, by_second])


def _softmax(logits: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
    logits = np.where(is_candidate, logits, np.float32(-1e30))
    shares = np.exp(logits - logits.max(1, keepdims=True)) * is_candidate
    return shares / np.maximum(shares.sum(1, keepdims=True), 1e-30)
