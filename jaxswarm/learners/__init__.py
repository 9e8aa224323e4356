"""PPO and DQN, each a pure `init` and `update` over a named state."""
