libfwd_sources += files(
  'fib.c',
  'nexthop.c',
  'nexthop_group.c',
  'node_pool.c',
  'prefix_set.c',
  'prefix_table.c',
  'prefix_tree.c',
  'reclaim.c',
  'trie_node.c',
)
