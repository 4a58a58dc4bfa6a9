"""Order histories, the catalogue, and the cuts that split past from future."""
