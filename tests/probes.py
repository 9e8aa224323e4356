"""Tiny tasks whose values are known."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs.contract import (
    BOOTSTRAPS,
    Env,
    Features,
    Metric,
    TimeStep,
    shared_stream,
    static,
)
from jaxswarm.envs.sampling import RandomPolicy
from jaxswarm.hardware import chunk, devices


class Probe(Env):
    """Two agents with three actions, for `length` steps. The cue is one of the first two actions.

    | kind     | pays                                                                       |
    |----------|----------------------------------------------------------------------------|
    | constant | 1 a step, and is cut short by a time-out                                   |
    | delayed  | 1 at the end                                                               |
    | cue      | 1 for playing the cue, and would pay 5 for the third action, which is masked |
    | memory   | 1 for playing at the end the cue that only the start showed                |
    | fault    | as constant, but the second agent breaks in the second step                |
    """

    scale: Array
    kind: str = static()
    length: int = static()

    name = "probe"
    centralised = False
    num_agents, num_actions, discount = 2, 3, 0.8
    metrics: ClassVar = {"score": Metric(), "length": Metric()}
    encoders: ClassVar = {"plain": lambda env, obs: Features(obs)}
    baselines: ClassVar = {"random": lambda env: RandomPolicy()}

    @classmethod
    def create(cls, kind="cue", length=3, scale=1.0):
        return cls(jnp.float32(scale), kind, int(length))

    def reset(self, key):
        state = {
            "time": jnp.int32(0),
            "cue": jax.random.randint(key, (2,), 0, 2),
            "score": jnp.float32(0),
        }
        return state, self._report(state, jnp.zeros(2), jnp.zeros(2, bool))

    def step(self, key, state, action):
        live = state["time"] < self.length
        time = state["time"] + live
        right, last = action == state["cue"], time == self.length
        pays = {"delayed": last, "cue": right + 5 * (action == 2), "memory": right & last}
        acted = live & self._working(time)
        reward = self.scale * acted * pays.get(self.kind, 1)
        if self.centralised:
            reward = jnp.full(2, reward.sum())
        state = state | {"time": time, "score": state["score"] + reward.mean()}
        return state, self._report(state, reward, acted)

    def global_state(self, state):
        return jnp.float32(state["time"] == self.length - 1)[None]

    def _working(self, time):
        return (time < 2) | (np.arange(2) == 0) | (self.kind != "fault")

    def _report(self, state, reward, acted):
        time, endless = state["time"], self.kind in ("constant", "fault")
        done = time == self.length
        terminated = done & (not endless)
        shown = (time == 0) if self.kind == "memory" else self.kind == "cue"
        clock = jnp.full((2, 1), time / self.length * (not endless))
        return TimeStep(
            obs=jnp.hstack([jax.nn.one_hot(state["cue"], 2) * shown, clock, jnp.ones((2, 1))]),
            action_mask=jnp.tile(jnp.array([True, True, False]), (2, 1)),
            reward=reward,
            terms={},
            potential=jnp.zeros(2),
            acted=acted,
            stream=jnp.where(self._working(time), shared_stream(terminated, done, 2), BOOTSTRAPS),
            terminated=terminated,
            truncated=done & endless,
            metrics={"score": state["score"], "length": jnp.float32(time)},
        )


class TeamProbe(Probe):
    """The same under one controller, which is paid the agents' sum."""

    name = "team_probe"
    centralised = True


def trained(kind, env, num_updates=None, **options):
    """A small learner, its state after training, and the mean statistics of the last quarter."""
    network = {"policy_widths": (16,), "value_widths": (16,)} | options.pop("network", {})
    small = {"total_steps": 60_000, "num_envs": 16, "rollout_steps": 8, "learning_rate": 1e-2}
    learner = kind.for_task(env, small | options | {"network": network})
    num_updates = learner.total_updates if num_updates is None else num_updates
    states = chunk.init_seeds(learner, env, np.uint32([0]))
    for count in (num_updates - num_updates // 4, num_updates // 4):
        states, stats, _ = chunk.advance(learner, states, np.int32(count))
    state, stats = jax.tree.map(lambda x: x[0], jax.device_get((states, stats)))
    return learner, state, {name: total / max(count, 1) for name, (total, count) in stats.items()}


def first_outputs(policy):
    """The scores and values at the start of an episode, and its cue."""
    state, ts = policy.env.reset(jax.random.key(1))
    features, world = policy.encode(ts.obs), policy.env.global_state(state)
    return *policy.forward(policy.init(), features, world)[1:], state["cue"]


def update_program(learner, env, num_seeds=1):
    """The traced loop over updates, and the shapes of its states."""
    states = chunk.shapes(
        learner, env, np.arange(num_seeds, dtype=np.uint32), devices.mesh(learner)
    )
    return chunk.updater(learner, states).trace(learner, states, np.int32(1)), states
