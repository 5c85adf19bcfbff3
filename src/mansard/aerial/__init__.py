"""From aerial rasters to building polygons."""
