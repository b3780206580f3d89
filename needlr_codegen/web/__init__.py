"""`needlr-gen web`: serves the workflows of a project to the person at this machine."""
