"""`python -m train.dqn`"""

from jaxswarm.commands import training

if __name__ == "__main__":
    training.main("dqn")
