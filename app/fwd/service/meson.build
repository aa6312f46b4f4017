# These take bytes from strangers and need no DPDK port, so tests and fuzzers link them alone.
service_parsers = files('iperf3_protocol.c', 'tbench_protocol.c', 'udp_datagram.c')

libservice = declare_dependency(
  link_with: static_library('service', service_parsers,
    'discard.c',
    'echo.c',
    'file.c',
    'file_cache.c',
    'hook.c',
    'iperf3.c',
    'iperf3_datagrams.c',
    'iperf3_run.c',
    'iperf3_stream.c',
    'iperf3_udp.c',
    'iperf3_udp_send.c',
    'reader.c',
    'report.c',
    'service.c',
    'services.c',
    'session.c',
    'tbench.c',
    'udp_discard.c',
    dependencies: [libconfig, libsockrx, jansson]),
  dependencies: [libconfig, libsockrx, jansson])
