"""A design and priors in, a posterior out. Arrays only, with no labels or units."""
