"""A support desk behind a web API, with claims, questions, reviewed payments and limits."""
