"""A run's life: its request, plan, execution, verdict, history and reports."""
