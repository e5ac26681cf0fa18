"""An instance, from its launch to its deletion."""
