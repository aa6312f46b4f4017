races_sources = files('test_races.c', '../mirror/nft_rig.c')
races_dependencies = [criterion.partial_dependency(compile_args: true, includes: true), path_lab]

test('races',
  executable('test_races', races_sources,
    c_args: '-Wno-missing-field-initializers',
    dependencies: races_dependencies),
  timeout: 600)

# `ninja check-races` runs the same under ThreadSanitizer. The sources that touch what the threads
# share are compiled again for it, and the linker takes them in place of the library's.
if get_option('b_sanitize') == 'none' and criterion.found()
  shared_by_threads = libfwd_table_sources
  foreach name : ['forward/filter', 'forward/filter_full', 'forward/filter_pass',
                  'forward/flow_settle', 'forward/flow_track', 'forward/flow_uplink',
                  'forward/forward_scalar', 'forward/forward_vector',
                  'mirror/conntrack/entries', 'mirror/conntrack/upkeep', 'mirror/flows',
                  'mirror/nft/catalog', 'mirror/nft/elements',
                  'mirror/nft/gate', 'mirror/nft/generation', 'mirror/nft/state']
    shared_by_threads += files(meson.project_source_root() / 'lib/fwd' / name + '.c')
  endforeach
  run_target('check-races',
    command: executable('test_races_sanitized', races_sources, shared_by_threads,
      c_args: ['-fsanitize=thread', '-Og', '-Dalways_inline=unused', '-U_FORTIFY_SOURCE',
               '-DFORWARD_BURST=forward_burst_baseline', '-DSELECT_PACKETS=select_packets_baseline',
               '-DFILTER_SLICE=filter_slice_baseline', '-DFILTER_REPLIES=filter_replies_baseline',
               '-DFILTER_FULL_SLICE=filter_full_slice_baseline'],
      link_args: '-fsanitize=thread',
      override_options: ['warning_level=0', 'werror=false'],
      dependencies: races_dependencies,
      build_by_default: false))
endif
