"""Who is predicted for, when, and what counts as a positive."""
