"""The linear model's evidence, and the engines that sum or sample over its models."""
