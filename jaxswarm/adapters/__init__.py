"""The tasks behind other libraries' interfaces.

The `gymnasium` and `pettingzoo` modules need the `adapters` extra; `multi_drone` needs nothing.
"""
