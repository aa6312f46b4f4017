libfwd_sources += files(
  'fib.c',
  'hop.c',
  'hop_group.c',
  'prefix_set.c',
  'node_pool.c',
  'prefix_table.c',
  'prefix_tree.c',
  'reclaim.c',
  'trie_node.c',
)
