"""The four capacity questions. Arithmetic proposes each answer, and the forecast confirms it."""
