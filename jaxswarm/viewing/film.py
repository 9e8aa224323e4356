"""A state as a picture, and episodes as a film."""

import functools
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np
from jax import Array
from PIL import Image

from jaxswarm import checks
from jaxswarm.envs.contract import Env, Episode, Policy
from jaxswarm.evaluation.episodes import final_key
from jaxswarm.policies.loading import load_policy
from jaxswarm.runs import files
from jaxswarm.viewing import formats, output
from jaxswarm.viewing.picture import Picture
from jaxswarm.viewing.recording import record
from jaxswarm.viewing.stage import Stage

FORMATS = {".gif": formats.gif, ".html": formats.page}
DEFAULT_FRAMES, MAX_FRAMES = 150, 1000
MAX_PANELS = 6
PALETTE_FRAMES = 6  # The colours are picked from this many frames.
MAX_FPS = 50  # Browsers slow down a GIF that is any faster.
SECONDS = 8  # A film lasts about this long, if that makes 2 to 15 frames a second.


def show(env: Env, state: Any) -> Picture:
    """One world's state as a matplotlib figure."""
    _check_state(env, state)
    stage = Stage(env, {env.name: Episode([state])})
    stage.draw_step(0)
    return stage.figure


def watch(
    env: Env,
    policies: Policy | str | Sequence[str] | Mapping[str, Policy | str],
    key: Array | None = None,
    episode: int = 0,
    max_frames: int = DEFAULT_FRAMES,
    fps: float | None = None,
) -> Film:
    """Policies side by side in episode number `episode` of `evaluate(env, policy, key)`.

    Give a policy or what `load_policy` takes, a list of the second, or a mapping from titles to
    either. The default key is that of `eval.run`.
    """
    if isinstance(policies, list | tuple):
        titled = {_title(source, place): source for place, source in enumerate(policies, 1)}
    else:
        titled = dict(policies) if isinstance(policies, Mapping) else {_title(policies): policies}
    check_film(env, len(titled), max_frames, fps)
    loaded = {
        title: load_policy(source, env) if isinstance(source, str | os.PathLike) else source
        for title, source in titled.items()
    }
    key = final_key(0) if key is None else key
    episodes = {title: record(env, policy, key, episode) for title, policy in loaded.items()}
    return Film(env, episodes, max_frames, fps)


class Film:
    """Episodes side by side, under their titles. A notebook shows it as a player.

    Past `max_frames`, the frames are evenly spread over the longest episode.
    """

    def __init__(
        self,
        env: Env,
        episodes: Mapping[str, Episode],
        max_frames: int = DEFAULT_FRAMES,
        fps: float | None = None,
    ) -> None:
        max_frames, fps = check_film(env, len(episodes), max_frames, fps)
        for title, episode in episodes.items():
            states = getattr(episode, "states", None)
            if not isinstance(states, Sequence) or not states:
                raise checks.InputError(f"{title} must be an Episode with a list of states")
            _check_state(env, states[0])
        self.env, self.episodes = env, episodes
        last = max(len(episode.states) for episode in episodes.values()) - 1
        # A whole stride, since an uneven one makes steady motion stutter.
        self.times = np.append(np.arange(0, last, max(-(-last // (max_frames - 1)), 1)), last)
        self.fps = fps or float(np.clip(len(self.times) / SECONDS, 2, 15))

    @functools.cached_property
    def frames(self) -> list[Image.Image]:
        """The picture at each of `times`, all in one palette."""
        # With the last, since how an episode ends may have a colour of its own.
        places = np.linspace(0, len(self.times) - 1, PALETTE_FRAMES).astype(int)
        samples = self.times[np.unique(places)]
        frames = Stage(self.env, self.episodes).frames(np.append(samples, self.times))
        palette = formats.palette(itertools.islice(frames, len(samples)))
        return [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a GIF or an HTML page, by the suffix. Replaces a file of that name."""
        path = output.claim(Path(path), FORMATS, overwrite=True)
        content = FORMATS[path.suffix.lower()](self.frames, self.fps)
        with files.atomic(path) as file:
            file.write(content)

    def _repr_html_(self) -> str:
        return formats.player(self.frames, self.fps)


def check_film(env: Env, num_panels: int, max_frames: Any, fps: Any) -> tuple[int, float | None]:
    """Refuses what cannot become a film, before any episode is played."""
    if not env.defines("draw"):
        env.draw(cast(Any, None), Episode(()))  # Raises the contract's own message.
    checks.integer("the number of policies", num_panels, 1, MAX_PANELS)
    return (
        checks.integer("max_frames", max_frames, 2, MAX_FRAMES),
        None if fps is None else checks.number("fps", fps, 0.1, MAX_FPS),
    )


def _title(source: Any, place: int | None = None) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return "policy" if place is None else f"policy {place}"


def _check_state(env: Env, state: Any) -> None:
    if _shapes(state) != _shapes(env.shapes()[0]):
        raise checks.InputError(
            f"this is not one state of this {env.name} task. Pass the first of the two values of "
            "reset or step; from a batch, pick one with jax.tree.map(lambda x: x[0], states)"
        )


def _shapes(tree: Any) -> Any:
    return jax.tree.structure(tree), [np.shape(leaf) for leaf in jax.tree.leaves(tree)]
