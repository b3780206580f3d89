"""Declarations, rules and topologies: plain data that the factory and `needlr-gen` share."""
