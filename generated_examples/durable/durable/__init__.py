"""A refund desk on Temporal, with a worker and a starter."""
