"""Arguments, seeded blocks of work, executors and progress."""
