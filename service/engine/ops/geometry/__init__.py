"""Shape rules that ops and backends share. They hold no arithmetic."""
