"""From a case and a kernel's outputs to a Result: grades, findings and their wording."""
