executable('path-bench', 'main.c', dependencies: path_lab)
