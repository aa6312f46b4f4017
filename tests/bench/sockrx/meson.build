benchmark('sockrx',
  executable('sockrx-bench', 'feed.c', 'main.c', 'trial.c', dependencies: sockrx_packets),
  timeout: 300)
