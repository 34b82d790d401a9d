"""The Python interface: the commands as functions, and `Model`, whose methods take arrays."""
