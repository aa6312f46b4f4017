"""Two routers wired alike, plain Linux and fwd, and the means to hold one against the other."""
