iperf3_bench = executable('iperf3-bench', 'main.c', dependencies: udp_rig)

# It checks the counts behind its rates, so a short run is a test.
test('iperf3_bench', iperf3_bench, args: '1')
