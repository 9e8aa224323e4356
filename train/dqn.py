"""`python -m train.dqn`"""

from jaxswarm.commands import console

if __name__ == "__main__":
    console.run("dqn")
