"""What results say beside others: against a baseline, and between identical devices."""
