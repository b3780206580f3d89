"""`needlr-gen conversations`: lists what a store holds, and checks it against the code."""
