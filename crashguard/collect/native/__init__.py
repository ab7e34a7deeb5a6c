"""What the author of native code needs: source lines, variables, and the instruction that faulted."""
