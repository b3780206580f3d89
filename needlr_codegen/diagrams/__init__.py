"""`needlr-gen show`: each workflow as text, Mermaid or JSON."""
