"""`needlr-gen trace`: a stored result as a timeline, in the terminal or as one HTML page."""
