"""Speed and memory beside their targets. Run ``python -m benchmarks --help``."""
