# fake_linux.c stands in for these, so the tests need neither root nor a network.
wrapped = ['bpf_link_get_next_id', 'mnl_socket_bind', 'mnl_socket_sendto', 'mnl_socket_setsockopt',
           'netns_open_file', 'netns_run', 'netns_socket', 'recv', 'recvfrom']
# test_links.c has this run out of memory.
wrapped += 'iface_set'

test('mirror',
  executable('test_mirror',
    'fake_linux.c', 'messages.c', 'rig.c', 'test_links.c', 'test_neighbors.c', 'test_nexthops.c',
    'test_resync.c', 'test_resync_states.c', 'test_selection.c', 'test_silent_deletion.c',
    c_args: '-Wno-missing-field-initializers',
    link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
    dependencies: [criterion, libfwd]),
  timeout: 600)

test('modules',
  executable('test_modules', 'test_modules.c',
    c_args: '-Wno-missing-field-initializers',
    link_args: '-Wl,--wrap=netns_open_file,--wrap=netlink_dump',
    dependencies: [criterion, libfwd]))

test('nftables',
  executable('test_nftables',
    'nft_rig.c', 'test_nft_decoding.c', 'test_nft_elements.c', 'test_nft_generations.c',
    c_args: '-Wno-missing-field-initializers',
    dependencies: [criterion, libfwd]))
