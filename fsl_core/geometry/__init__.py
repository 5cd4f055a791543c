"""Inner products, neighbours, projections, spectra and subspaces."""
