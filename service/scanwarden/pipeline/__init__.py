"""The analysis as a pure function: a scan and models in, a report out."""
