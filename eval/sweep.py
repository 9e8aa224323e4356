"""`python -m eval.sweep`"""

from jaxswarm.commands import sweep

if __name__ == "__main__":
    sweep.main()
