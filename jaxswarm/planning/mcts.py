"""Monte Carlo tree search on a task's pure step, in waves of simulations that run side by side."""

import time
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.contract import Env, Policy, TimeStep
from jaxswarm.envs.sampling import mask_scores, sample_best
from jaxswarm.flags import usual_flags
from jaxswarm.options import Options, option, optional
from jaxswarm.planning.guides import Guide
from jaxswarm.planning.tree import Tree, fingerprint

MAX_SIMULATIONS = 2**22
MAX_NODES = 2**16  # Past this, later simulations refine the nodes that there are.
MAX_WAVE = 64  # simulations
MIN_WAVES = 8  # So that even a small budget learns from its own results.
LEAST_NOISE = 1e-4  # Enough to draw among ties.


class SearchOptions(Options):
    simulations: int = option(2048, "per decision", checks.integer, 1, MAX_SIMULATIONS)
    seconds: float | None = option(
        None, "per decision, in place of simulations", optional(checks.positive), 3600
    )
    depth: int = option(4, "most steps within the tree", checks.integer, 1, 1000)
    rollout_steps: int = option(6, "by the guide, past the tree", checks.integer, 0, 1000)
    exploration: float = option(4.0, "in standard errors", checks.number, 0, traced=True)
    prior_visits: float = option(
        600.0, "what the guide's word counts as", checks.positive, traced=True
    )


class _Walker(struct.PyTreeNode):
    """A simulation under way."""

    state: Any
    ts: TimeStep
    value: Array  # float32[]; the discounted rewards so far
    weight: Array  # float32[]; the discount of what follows, 0 once the episode is over


class _Visit(struct.PyTreeNode):
    """A simulation's step through a node."""

    mark: Array  # uint32[]
    action: Array  # int32[agent]
    expected: Array  # float32[]; the simulation's whole return, if the guide is right from here
    weight: Array  # float32[]; the discount at the node, 0 where there was no visit


class TreeSearch(Policy):
    """Each agent is a bandit of its own at every node, so the joint action is never listed.

    A node records surprises: by how much returns beat what the guide expected of the actions
    taken. That removes what the guide can foresee of teammates' choices from each agent's noise.
    """

    episodes_at_once: ClassVar[int] = 4

    env: Env
    guide: Guide
    options: SearchOptions

    def calibrated(self) -> Self:
        """Turns a budget in seconds into simulations, by timing decisions on this machine."""
        if self.options.seconds is None:
            return self
        search = self.replace(options=self.options.replace(seconds=None))
        for _ in range(2):  # The second round corrects for the size of the table.
            count = (
                search.options.simulations
                * self.options.seconds
                / decision_seconds(self.env, search)
            )
            count = min(max(int(count), 1), MAX_SIMULATIONS)
            search = search.replace(options=search.options.replace(simulations=count))
        return search

    def view(self, state: Any, ts: TimeStep) -> tuple[Any, TimeStep]:
        return state, ts

    @usual_flags
    def init(self, key: Array) -> Array:
        """float32[2]: the sum of the decisions' mean depths, and their number."""
        return jnp.zeros(2)

    def metrics(self, memory: Array) -> dict[str, Array]:
        return {"search_depth": memory[0] / jnp.maximum(memory[1], 1)}

    @usual_flags
    def act(self, key: Array, memory: Array, obs: Any, action_mask: Array) -> tuple[Array, Array]:
        scores, depth = self.search(key, *obs)
        return memory + jnp.array([depth, 1]), mask_scores(scores, action_mask).argmax(-1)

    def search(self, key: Array, state: Any, ts: TimeStep) -> tuple[Array, Array]:
        """Each action's worth up to a constant, [agent, action], and the mean depth in the tree."""
        env, budget = self.env, self.options.simulations
        num_waves = max(min(budget, MIN_WAVES), -(-budget // MAX_WAVE))
        root = _Walker(state, ts, jnp.float32(0), jnp.float32(1))
        roots = jax.tree.map(lambda x: jnp.broadcast_to(x, (budget // num_waves, *x.shape)), root)

        def wave(tree: Tree, key: Array) -> tuple[Tree, Array]:
            descent_key, rollout_key = jax.random.split(key)
            walkers, visits = self._descend(descent_key, tree, roots)
            returns = self._roll_out(rollout_key, walkers)
            visited = visits.weight > 0
            surprise = (returns - visits.expected) / jnp.where(visited, visits.weight, 1)
            rows = (visits.mark, visits.action, surprise, visited)
            return tree.record(*(x.reshape(-1, *x.shape[2:]) for x in rows)), visited.sum(0).mean()

        tree = Tree.empty(min(2 * budget, MAX_NODES), env.num_agents, env.num_actions)
        tree, depths = jax.lax.scan(wave, tree, jax.random.split(key, num_waves))
        learned, _ = tree.estimates(fingerprint(state, 0), jnp.asarray(self.options.prior_visits))
        return self.guide.advise(env, state, ts)[0] + learned, depths.mean()

    def _descend(self, key: Array, tree: Tree, walkers: _Walker) -> tuple[_Walker, _Visit]:
        """Walks until every simulation has acted in a state that is new to the tree.

        Those that leave early go on by the guide, so that all of a wave look equally far ahead.
        """
        options, width = self.options, len(walkers.weight)
        shape = (self.env.num_agents, self.env.num_actions)
        noise_key, step_key = jax.random.split(key)
        # One draw serves every depth, shifted between simulations: random bits are dear.
        noise = jax.random.normal(noise_key, (width, *shape))

        def visit(key: Array, walker: _Walker, inside: Array, noise: Array, depth: Array) -> Any:
            mark, allowed = fingerprint(walker.state, depth), walker.ts.action_mask
            known = inside & tree.holds(mark)
            prior, value = self.guide.advise(self.env, walker.state, walker.ts)
            prior = mask_scores(prior, allowed)
            learned, error = tree.estimates(mark, jnp.asarray(options.prior_visits))
            worth = prior + known * learned
            # Thompson sampling, which unlike UCT spreads a wave over the promising actions.
            action = (worth + (known * options.exploration * error + LEAST_NOISE) * noise).argmax(
                -1
            )
            # Refund what exploring costs. It would count against the actions above that lead
            # to well-explored nodes, and so against the best ones.
            walker = walker.replace(value=walker.value + walker.weight * _regret(worth, action))
            expected = walker.value + walker.weight * (value - _regret(prior, action))
            record = _Visit(mark, action, expected, inside * walker.weight)
            walker = self._step(key, walker, action)
            return walker, known & (walker.weight > 0), record

        def level(carry: tuple[Array, _Walker, Array, _Visit]) -> Any:
            depth, walkers, inside, visits = carry
            keys = jax.random.split(jax.random.fold_in(step_key, depth), width)
            walkers, inside, records = jax.vmap(visit, (0, 0, 0, 0, None))(
                keys, walkers, inside, jnp.roll(noise, depth, 0), depth
            )
            visits = jax.tree.map(lambda all_, new: all_.at[depth].set(new), visits, records)
            return depth + 1, walkers, inside, visits

        zeros = jnp.zeros((options.depth, width))
        blank = _Visit(
            zeros.astype(jnp.uint32), jnp.zeros((*zeros.shape, shape[0]), jnp.int32), zeros, zeros
        )
        start = (jnp.int32(0), walkers, jnp.ones(width, bool), blank)
        _, walkers, _, visits = jax.lax.while_loop(
            lambda carry: (carry[0] < options.depth) & carry[2].any(), level, start
        )
        return walkers, visits

    def _roll_out(self, key: Array, walkers: _Walker) -> Array:
        """float32[simulation]: the returns, with the guide's value where a rollout stops."""
        advise = jax.vmap(self.guide.advise, (None, 0, 0))

        def step(walkers: _Walker, key: Array) -> tuple[_Walker, None]:
            action_key, step_key = jax.random.split(key)
            scores, _ = advise(self.env, walkers.state, walkers.ts)
            action = sample_best(action_key, scores, walkers.ts.action_mask)
            return jax.vmap(self._step)(
                jax.random.split(step_key, len(action)), walkers, action
            ), None

        walkers, _ = jax.lax.scan(step, walkers, jax.random.split(key, self.options.rollout_steps))
        return walkers.value + walkers.weight * advise(self.env, walkers.state, walkers.ts)[1]

    def _step(self, key: Array, walker: _Walker, action: Array) -> _Walker:
        state, ts = self.env.step(key, walker.state, action)
        value = walker.value + walker.weight * self.guide.reward(self.env, walker.ts, ts)
        return _Walker(state, ts, value, walker.weight * self.guide.discount(self.env) * ~ts.done)


def _regret(worth: Array, action: Array) -> Array:
    """float32[]: how far the team's actions fall short of its best."""
    return (worth.max(-1) - jnp.take_along_axis(worth, action[:, None], -1)[:, 0]).sum()


def decision_seconds(env: Env, policy: Policy) -> float:
    """The median time that a policy takes for an episode's first decision, once compiled."""
    key = jax.random.key(0)
    state, ts = env.reset(key)
    inputs = policy, key, jax.jit(policy.init)(key), policy.view(state, ts), ts.action_mask
    act, times = jax.jit(type(policy).act), []
    for _ in range(5):
        began = time.perf_counter()
        jax.block_until_ready(act(*inputs))
        times.append(time.perf_counter() - began)
    return sorted(times)[2]
