"""Generated exams, to show the service without patient data."""
