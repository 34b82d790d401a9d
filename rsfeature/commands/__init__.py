"""One module for each command, which takes settings, opens the inputs and writes the outputs."""
