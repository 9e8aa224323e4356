"""`python -m train.ppo`"""

from jaxswarm.commands import console

if __name__ == "__main__":
    console.run("ppo")
