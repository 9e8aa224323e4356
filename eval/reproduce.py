"""`python -m eval.reproduce`"""

from jaxswarm.commands import console

if __name__ == "__main__":
    console.run("reproduce")
