"""Every speed benchmark in turn."""

import functools

from benchmarks import (
    accelerator,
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

# Those with peers come first, in case the suite is cut short.
MODULES = (
    throughput,
    equal_work,
    simulations,
    time_to_score,
    startup,
    learners,
    evaluation,
    adapters,
    accelerator,
)
main = functools.partial(command.run, "suite", __doc__, [module.PART for module in MODULES])

if __name__ == "__main__":
    main()
