"""`python -m eval.reproduce`"""

from jaxswarm.commands import reproduce

if __name__ == "__main__":
    reproduce.main()
