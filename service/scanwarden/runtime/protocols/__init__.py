"""Exam protocols: the protocol baselines of one kind of exam, managed as one."""
