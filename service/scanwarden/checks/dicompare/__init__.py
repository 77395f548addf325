"""Converts the JSON schemas of dicompare to trial protocols. Their Python is never executed."""
