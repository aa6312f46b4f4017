"""Random rulesets, packets that are aimed at them, and the trial that holds fwd to Linux."""
