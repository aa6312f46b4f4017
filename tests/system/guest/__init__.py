"""A QEMU guest: Debian's kernel and emulated Intel NICs, over this machine's own files."""
