"""`python -m eval.report`"""

from jaxswarm.commands import console

if __name__ == "__main__":
    console.run("report")
