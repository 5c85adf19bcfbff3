"""Pre-labelling photos, for people to correct."""
