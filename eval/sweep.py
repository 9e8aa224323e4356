"""`python -m eval.sweep`"""

from jaxswarm.commands import console

if __name__ == "__main__":
    console.run("sweep")
