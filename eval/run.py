"""`python -m eval.run`"""

from jaxswarm.commands import evaluation

if __name__ == "__main__":
    evaluation.main()
