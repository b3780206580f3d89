"""The `needlr-gen` command. Its interface is the command line; these modules are private."""
