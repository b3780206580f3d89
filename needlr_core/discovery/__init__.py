"""Finds declared classes at run time: through a generated index, else by reflection."""
