"""`python -m eval.watch`"""

from jaxswarm.commands import console

if __name__ == "__main__":
    console.run("watch")
