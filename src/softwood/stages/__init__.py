"""Growing, refitting, pruning and backfitting."""
