"""Throw-away networks around a real fwd, for the demo and the system tests."""
