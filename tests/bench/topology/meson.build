executable('topology-bench', 'main.c', 'nic.c', 'setups.c', dependencies: path_lab)
