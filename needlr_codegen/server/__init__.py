"""`needlr-gen server`: the language server. It needs the `lsp` extra."""
