"""The processes that do the work: their pool, the tasks that they take, and the probes of this machine."""
