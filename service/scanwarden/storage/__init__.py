"""Persistent state: the spool of received DICOM objects, and the database."""
