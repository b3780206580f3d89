"""`needlr-gen init`: a new project, from templates."""
