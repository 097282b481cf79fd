"""Parameter checks, seeds, blocks of rows, threads and parallel tasks."""
