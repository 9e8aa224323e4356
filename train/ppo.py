"""`python -m train.ppo`"""

from jaxswarm.commands import training

if __name__ == "__main__":
    training.main("ppo")
