"""`python -m eval.report`"""

from jaxswarm.commands import report

if __name__ == "__main__":
    report.main()
