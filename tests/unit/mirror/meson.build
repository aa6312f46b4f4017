# fake_linux.c stands in for these, so the tests need neither root nor a network.
wrapped = ['bpf_link_get_next_id', 'mnl_socket_bind', 'mnl_socket_sendto', 'mnl_socket_setsockopt',
           'netns_open_file', 'netns_run', 'netns_socket', 'recv', 'recvfrom']
# test_links.c has this run out of memory.
wrapped += 'iface_set'

test('mirror',
  executable('test_mirror',
    'fake_linux.c', 'messages.c', 'rig.c', 'test_limits.c', 'test_links.c', 'test_neighbors.c',
    'test_nexthops.c', 'test_resync.c', 'test_resync_states.c', 'test_rules.c',
    'test_selection.c', 'test_silent_deletion.c', 'test_stacks.c', 'test_tables.c',
    c_args: '-Wno-missing-field-initializers',
    link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
    dependencies: [criterion, libfwd]),
  timeout: 600)

test('modules',
  executable('test_modules', 'test_modules.c',
    c_args: '-Wno-missing-field-initializers',
    link_args: '-Wl,--wrap=netns_open_file,--wrap=netlink_dump',
    dependencies: [criterion, libfwd]))

made_up_modules = []
foreach name, traits : {'plain': ['pci_register_driver', 'author=none'],
                        'hooking': ['nf_register_net_hooks', 'author=none'],
                        'in_tree': ['pci_register_driver', 'intree=Y']}
  made_up_modules += custom_target(input: 'made_up_module.c', output: name + '.ko',
    command: [cc.cmd_array(), '-c', '@INPUT@', '-o', '@OUTPUT@', '-DIMPORT=' + traits[0],
              '-DINFORMATION="' + traits[1] + '"'])
endforeach

test('module_files',
  executable('test_module_files', 'test_module_files.c',
    c_args: ['-Wno-missing-field-initializers',
             '-DMODULES_FOLDER="' + meson.current_build_dir() + '"'],
    link_args: '-Wl,--wrap=netns_open_file,--wrap=kmod_module_new_from_name',
    link_depends: made_up_modules,
    dependencies: [criterion, libfwd]))

test('nftables',
  executable('test_nftables',
    'nft_rig.c', 'test_nft_decoding.c', 'test_nft_elements.c', 'test_nft_generations.c',
    'test_nft_memory.c', 'test_nft_watchdog.c',
    c_args: '-Wno-missing-field-initializers',
    include_directories: '..',
    # test_nft_memory.c makes these fail.
    link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc,--wrap=reallocarray,--wrap=strdup',
    dependencies: [criterion, libfwd]))
