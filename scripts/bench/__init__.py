"""The body of scripts/compare: fwd measured beside testpmd and l3fwd."""
