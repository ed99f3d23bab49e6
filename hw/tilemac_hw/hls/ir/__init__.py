"""The intermediate representation, and the arithmetic that builds it."""
