"""The checks that apply to every scan: integrity, protocol and scanner."""
