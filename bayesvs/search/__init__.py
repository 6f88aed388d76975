"""What every engine shares: the space of models, chains, workers and the posterior."""
