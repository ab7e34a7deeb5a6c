"""The pipeline: run the collectors on a source's Target, finish the report, store it and print it."""
