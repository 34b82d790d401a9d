"""Block plans, task graphs and clusters."""
