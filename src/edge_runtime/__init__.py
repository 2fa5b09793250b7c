"""Everything a device does: read audio, score it, keep the bundle, stream and serve."""
