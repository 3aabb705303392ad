"""Takes in spans and executors' records, and commits them to the store."""
