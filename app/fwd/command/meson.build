command_sources = []
command_dependencies = []
