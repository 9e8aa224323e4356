"""The controller's memory of the drones: the last detections, and a filter over all of them.

It is fed what the controller is shown and nothing else, so it hides no extra information. It
lives in the observation so that a network without recurrence can use it.
"""

import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm.envs.defense.arrays import TINY, dot

NUM_FRAMES = 3
MAX_SPAN = 48  # Detections that a fit may rest on. More would hide a shallow turn for too long.
SPAN_AFTER_TURN = 3
MIN_SPAN_TO_TURN = 6  # A shorter fit follows a turn by itself.
TURN_THRESHOLD = 18.0  # A χ² with 3 degrees of freedom passes this once in 2,300 draws.


class Tracks(struct.PyTreeNode):
    # The last frames, oldest first:
    detections: tuple[Array, ...]  # float32[xyz, drone] each; length
    status: tuple[Array, ...]  # int8[drone] each; as shown, so an arrival appears one step late
    # A least-squares straight line through the last `span` detections:
    position: Array  # float32[xyz, drone]; length
    velocity: Array  # float32[xyz, drone]; length per step
    span: Array  # float32[drone]; detections
    turned: Array  # bool[drone]; whether a detection has ever broken the line
    variance: Array  # float32[drone]; the mean `variance_sample` from step 2 on, length²

    @classmethod
    def start(cls, detection: Array, status: Array) -> Tracks:
        return cls(
            detections=(detection,) * NUM_FRAMES,
            status=(status,) * NUM_FRAMES,
            position=detection,
            velocity=jnp.zeros_like(detection),
            span=jnp.ones(len(status)),
            turned=jnp.zeros(len(status), bool),
            variance=jnp.zeros(len(status)),
        )

    def update(self, detection: Array, status: Array, time: Array) -> Tracks:
        """Takes in what is shown at `time`."""
        sample = variance_sample(self.detections[-2], self.detections[-1], detection)
        variance = self.variance + (time >= 2) * (sample - self.variance) / jnp.maximum(time - 1, 1)

        surprise = detection - self.position - self.velocity
        span = jnp.minimum(self.span + 1, MAX_SPAN)
        # On a straight line, a surprise has variance σ² / (1 - gain) on each axis.
        misfit = dot(surprise, surprise) * (1 - position_gain(span)) / (variance + TINY)
        turns = (misfit > TURN_THRESHOLD) & (span > MIN_SPAN_TO_TURN)
        span = jnp.where(turns, SPAN_AFTER_TURN, span)
        return Tracks(
            detections=(*self.detections[1:], detection),
            status=(*self.status[1:], status),
            position=self.position + self.velocity + position_gain(span) * surprise,
            velocity=self.velocity + 6 / (span * (span + 1)) * surprise,
            span=span,
            turned=self.turned | turns,
            variance=variance,
        )


def position_gain(span: Array) -> Array:
    """The newest detection's weight in a fitted position, and that position's variance over σ²."""
    return (4 * span - 2) / (span * (span + 1))


def variance_sample(first: Array, second: Array, third: Array) -> Array:
    """float32[drone]: an unbiased estimate of σ² from three detections on a straight leg."""
    bend = first - 2 * second + third
    return dot(bend, bend) / 18
