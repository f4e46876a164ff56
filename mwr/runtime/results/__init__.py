"""The fields of a result, as objects and as columns, and how they are worked out."""
