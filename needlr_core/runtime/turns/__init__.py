"""What every turn has, whoever takes it: its context, limits, conditions and reports."""
