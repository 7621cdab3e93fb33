"""Model calls: providers, cassettes and the embedded model."""
