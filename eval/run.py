"""`python -m eval.run`"""

from jaxswarm.commands import console

if __name__ == "__main__":
    console.run("run")
