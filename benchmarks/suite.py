"""Every speed benchmark in turn, and then the goals beside what was measured."""

import functools

from benchmarks import (
    adapters,
    command,
    equal_work,
    evaluation,
    learners,
    simulations,
    startup,
    throughput,
    time_to_score,
)

# Those that decide a goal come first, in case the suite is cut short.
MODULES = (
    throughput,
    equal_work,
    time_to_score,
    startup,
    learners,
    evaluation,
    simulations,
    adapters,
)
main = functools.partial(command.run, "suite", __doc__, [module.PART for module in MODULES])

if __name__ == "__main__":
    main()
