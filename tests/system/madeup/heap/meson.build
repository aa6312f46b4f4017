# rig/heap.py preloads it into fwd.
shared_module('heap', 'heap.c', name_prefix: '', override_options: ['b_sanitize=none'])
