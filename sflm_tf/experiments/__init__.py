"""`sflm experiment`: its plan, results, tables and report."""
