"""Reading rasters and masks, and writing files atomically."""
