"""`needlr-gen run`: the only part of the generator that imports the runtime and the user's code."""
