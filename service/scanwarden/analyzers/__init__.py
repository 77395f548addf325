"""One package for each analyzer. Only `pipeline.registry` imports them."""
