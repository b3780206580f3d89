"""The commands of `needlr-gen`, and what they print."""
