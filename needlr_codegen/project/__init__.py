"""The project on disk: its configuration, its layout, its source files and the cache."""
