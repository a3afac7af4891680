"""Results as people see them: tables for the terminal, and charts."""
