"""Speed and memory benchmarks, as ratios to a peer or a baseline measured in the same run."""
