"""Files, and problems from other libraries."""
