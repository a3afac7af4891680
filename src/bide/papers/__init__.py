"""The five papers, each rerun through the public API and judged claim by claim."""
