"""Street photos and panoramas: their geometry, their pose, and what they are made of."""
