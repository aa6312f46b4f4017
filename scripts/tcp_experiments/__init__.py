"""The FreeBSD experiments that sockrx came from, redone. scripts/tcp-experiments runs them."""
