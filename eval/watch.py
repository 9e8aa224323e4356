"""`python -m eval.watch`"""

from jaxswarm.commands import watch

if __name__ == "__main__":
    watch.main()
