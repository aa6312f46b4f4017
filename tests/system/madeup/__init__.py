"""Hardware that is not there: a sysfs tree, and an ixgbe NIC to go in it."""
