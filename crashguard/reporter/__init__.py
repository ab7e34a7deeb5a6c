"""The pipeline: collect, merge stacks, symbolize, diagnose, store, print."""
