#include <criterion/criterion.h>

#include "fwd/port/port.h"

/* What the drivers advertise in DPDK 22.11. */
static const struct rte_eth_dev_info em = {
	.driver_name = "net_e1000_em",
	.max_rx_queues = 2,
	.max_tx_queues = 2,
	.max_mtu = UINT16_MAX,
	.max_rx_pktlen = 4096,
	.rx_desc_lim = {4096, 32, 8},
	.tx_desc_lim = {4096, 32, 8},
};
static const struct rte_eth_dev_info ixgbe = {
	.driver_name = "net_ixgbe",
	.max_rx_queues = 128,
	.max_tx_queues = 64,
	.max_mtu = 15854,
	.max_rx_pktlen = 15872,
	.reta_size = 128,
	.flow_type_rss_offloads =
		RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_IPV6,
	.rx_desc_lim = {4096, 64, 8},
	.tx_desc_lim = {4096, 64, 8},
};
static const struct rte_eth_dev_info tap = {
	.driver_name = "net_tap",
	.max_rx_queues = 16,
	.max_tx_queues = 16,
	.max_mtu = UINT16_MAX,
	.max_rx_pktlen = 1522,
	.flow_type_rss_offloads = RTE_ETH_RSS_IP,
	.rx_desc_lim = {UINT16_MAX, 0, 1},
	.tx_desc_lim = {UINT16_MAX, 0, 1},
};
static const struct rte_eth_dev_info memif = {
	.driver_name = "net_memif",
	.max_rx_queues = 255,
	.max_tx_queues = 255,
	.max_mtu = UINT16_MAX,
	.max_rx_pktlen = 1518,
};

static const struct rte_eth_dev_info virtio = {
	.driver_name = "net_virtio",
	.max_rx_queues = 4,
	.max_tx_queues = 4,
	.max_mtu = 9698,
	.max_rx_pktlen = 9728,
	.rx_desc_lim = {32768, 32, 1},
	.tx_desc_lim = {32768, 32, 1},
};
static const struct rte_eth_dev_info vmxnet3 = {
	.driver_name = "net_vmxnet3",
	.max_rx_queues = 16,
	.max_tx_queues = 8,
	.max_mtu = 9000,
	.max_rx_pktlen = 16384,
	.flow_type_rss_offloads = RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_IPV6,
	.rx_desc_lim = {4096, 128, 1},
	.tx_desc_lim = {4096, 512, 1},
};

static struct port_negotiated agree(const struct rte_eth_dev_info *device,
                                    struct port_request request)
{
	struct port_negotiated negotiated;
	struct error error;

	request.mtu = 1500;
	request.rx_descriptors = request.rx_descriptors != 0 ? request.rx_descriptors : 1024;
	request.tx_descriptors = request.tx_descriptors != 0 ? request.tx_descriptors : 1024;
	cr_assert_eq(port_negotiate(&request, device, &negotiated, &error), 0);
	return negotiated;
}

Test(negotiate, a_nic_without_rss_gets_one_pair_of_queues)
{
	struct port_negotiated unasked = agree(&em, (struct port_request){.workers = 4});
	struct port_negotiated asked =
		agree(&em, (struct port_request){.workers = 4, .rx_queues = 4});

	cr_assert(unasked.rx_queues == 1 && unasked.tx_queues == 1 && unasked.rss_types == 0);
	cr_assert_str_eq(unasked.adjustments, "");
	cr_assert(asked.rx_queues == 1 && asked.tx_queues == 1);
	cr_assert_str_eq(asked.adjustments, "rx_queues is 1, not 4 (the port has no RSS)");
}

Test(negotiate, rss_gives_each_worker_a_queue_and_asks_only_for_advertised_types)
{
	struct port_negotiated many = agree(&ixgbe, (struct port_request){.workers = 6});
	struct port_negotiated one =
		agree(&ixgbe, (struct port_request){.workers = 6, .rx_queues = 1});

	cr_assert(many.rx_queues == 6 && many.tx_queues == 6);
	cr_assert_eq(many.rss_types, ixgbe.flow_type_rss_offloads);
	cr_assert(one.rx_queues == 1 && one.tx_queues == 6 && one.rss_types == 0);
}

Test(negotiate, linux_gets_a_transmit_queue_only_where_one_is_known_to_be_spare)
{
	cr_assert(agree(&ixgbe, (struct port_request){.workers = 6}).has_linux_queue);
	cr_assert_not(agree(&ixgbe, (struct port_request){.workers = 64}).has_linux_queue);
	cr_assert_not(agree(&tap, (struct port_request){.workers = 1, .is_virtual = true})
	                      .has_linux_queue);
}

Test(negotiate, virtual_ports_get_their_queues_in_pairs)
{
	struct port_negotiated negotiated = agree(
		&tap, (struct port_request){.workers = 2, .rx_queues = 3, .is_virtual = true});

	cr_assert(negotiated.rx_queues == 3 && negotiated.tx_queues == 3);
	negotiated = agree(&memif, (struct port_request){.workers = 4, .is_virtual = true});
	cr_assert(negotiated.rx_queues == 1 && negotiated.tx_queues == 1);
	negotiated = agree(&memif,
	                   (struct port_request){.workers = 4, .rx_queues = 2, .is_virtual = true});
	cr_assert(negotiated.rx_queues == 2 && negotiated.tx_queues == 2 &&
	          negotiated.rss_types == 0);
}

Test(negotiate, virtio_gets_a_pair_of_queues_for_each_worker_with_or_without_rss)
{
	struct rte_eth_dev_info with_rss = virtio;
	struct port_negotiated three = agree(&virtio, (struct port_request){.workers = 3});

	cr_assert(three.rx_queues == 3 && three.tx_queues == 3 && three.rss_types == 0);
	cr_assert_eq(agree(&virtio, (struct port_request){.workers = 6}).rx_queues, 4);
	/* Its host would fill a receive queue for each transmit queue, polled or not. */
	with_rss.flow_type_rss_offloads = RTE_ETH_RSS_IP;
	cr_assert_eq(
		agree(&with_rss, (struct port_request){.workers = 3, .rx_queues = 1}).tx_queues, 1);
}

Test(negotiate, vmxnet3_gets_a_power_of_two_of_queues)
{
	struct port_negotiated unasked = agree(&vmxnet3, (struct port_request){.workers = 3});
	struct port_negotiated asked =
		agree(&vmxnet3, (struct port_request){.workers = 4, .rx_queues = 7});

	cr_assert(unasked.rx_queues == 2 && unasked.tx_queues == 2);
	cr_assert_str_eq(asked.adjustments,
	                 "rx_queues is 4, not 7 (the port takes a power of two)");
}

Test(negotiate, the_pool_covers_both_of_vmxnet3s_receive_rings)
{
	struct port port = {
		.quirks = quirks_of("net_vmxnet3"),
		.negotiated = agree(&vmxnet3,
	                            (struct port_request){.workers = 2, .rx_descriptors = 4096}),
	};

	cr_assert_eq(port_descriptors(&port), 2 * (2 * 4096 + 1024));
}

Test(negotiate, a_driver_that_refuses_or_rounds_other_rings_gets_powers_of_two)
{
	static const char *const drivers[] = {"net_ena", "mlx5_pci", "net_mlx4", "net_bnxt"};
	struct rte_eth_dev_info device = ixgbe;

	for (size_t i = 0; i < RTE_DIM(drivers); i++) {
		struct port_negotiated negotiated;

		device.driver_name = drivers[i];
		negotiated = agree(&device, (struct port_request){.workers = 1,
		                                                  .rx_descriptors = 2056,
		                                                  .tx_descriptors = 600});
		cr_expect(negotiated.rx_descriptors == 4096 && negotiated.tx_descriptors == 1024,
		          "%s", drivers[i]);
	}
}

Test(negotiate, rings_are_fitted_and_the_change_announced)
{
	struct port_negotiated negotiated =
		agree(&em, (struct port_request){
				   .workers = 1, .rx_descriptors = 1001, .tx_descriptors = 65535});

	cr_assert(negotiated.rx_descriptors == 1008 && negotiated.tx_descriptors == 4096);
	cr_assert_str_eq(
		negotiated.adjustments,
		"rx_descriptors is 1008, not 1001 (the port takes 64 to 4096, in steps of 8); "
		"tx_descriptors is 4096, not 65535 (the port takes 64 to 4096, in steps of 8)");
	cr_assert_eq(agree(&tap, (struct port_request){.workers = 1, .rx_descriptors = 1})
	                     .rx_descriptors,
	             64);
}

Test(negotiate, ixgbe_gets_rings_that_its_vector_code_can_use)
{
	struct port_negotiated negotiated = agree(
		&ixgbe, (struct port_request){
				.workers = 1, .rx_descriptors = 1025, .tx_descriptors = 1000});

	cr_assert(negotiated.rx_descriptors == 2048 && negotiated.tx_descriptors == 1024);
	cr_assert_not_null(strstr(negotiated.adjustments, "a power of two from 64 to 4096"));
	cr_assert_not_null(strstr(negotiated.adjustments, "in steps of 32"));
}

Test(negotiate, no_queue_lies_beyond_the_reach_of_rss)
{
	struct rte_eth_dev_info x550 = ixgbe;

	x550.reta_size = 512;
	cr_assert_eq(agree(&ixgbe, (struct port_request){.workers = 24}).rx_queues, 16);
	cr_assert_eq(agree(&x550, (struct port_request){.workers = 24}).rx_queues, 24);
}

Test(negotiate, the_mtu_is_bounded_by_the_frame_length_whatever_max_mtu_says)
{
	struct port_request request = {.mtu = 9000, .workers = 1};
	struct port_negotiated negotiated;
	struct error error;

	cr_assert_eq(port_negotiate(&request, &ixgbe, &negotiated, &error), 0);
	cr_assert_eq(port_negotiate(&request, &em, &negotiated, &error), -ERANGE);
	cr_assert_not_null(strstr(error.text, "set mtu to 4074 or less"));
}

Test(negotiate, checksums_are_left_to_a_device_that_checks_them_for_free)
{
	struct rte_eth_dev_info nic = ixgbe, software = tap;
	struct port_request request = {.workers = 1};

	nic.rx_offload_capa = RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_TCP_LRO;
	software.rx_offload_capa = RTE_ETH_RX_OFFLOAD_CHECKSUM;
	cr_assert_eq(agree(&nic, request).rx_offloads, RTE_ETH_RX_OFFLOAD_CHECKSUM);
	nic.driver_name = "net_virtio"; /* which would take TCP's and UDP's as leave to skip them */
	cr_assert_eq(agree(&nic, request).rx_offloads, RTE_ETH_RX_OFFLOAD_IPV4_CKSUM);
	cr_assert_eq(agree(&software, request).rx_offloads, 0);
	cr_assert_eq(agree(&memif, request).rx_offloads, 0);
}

Test(negotiate, frames_may_come_at_the_devices_top_speed_whatever_the_link_says)
{
	struct rte_eth_link slow = {.link_speed = RTE_ETH_SPEED_NUM_1G,
	                            .link_status = RTE_ETH_LINK_UP},
			    fast = {.link_speed = RTE_ETH_SPEED_NUM_25G,
	                            .link_status = RTE_ETH_LINK_UP},
			    unknown = {.link_speed = RTE_ETH_SPEED_NUM_UNKNOWN,
	                               .link_status = RTE_ETH_LINK_UP},
			    down = {.link_speed = RTE_ETH_SPEED_NUM_10M};
	struct rte_eth_dev_info device = ixgbe;
	struct port_negotiated negotiated = agree(&device, (struct port_request){.workers = 1});

	cr_expect_eq(port_fastest_megabits(&negotiated, &slow), 1000);
	cr_expect_eq(port_fastest_megabits(&negotiated, &unknown), 0);
	cr_expect_eq(port_fastest_megabits(&negotiated, &down), 0);
	device.speed_capa = RTE_ETH_LINK_SPEED_1G | RTE_ETH_LINK_SPEED_10G;
	negotiated = agree(&device, (struct port_request){.workers = 1});
	cr_expect_eq(port_fastest_megabits(&negotiated, NULL), 10000);
	cr_expect_eq(port_fastest_megabits(&negotiated, &slow), 10000);
	cr_expect_eq(port_fastest_megabits(&negotiated, &fast), 25000);
}

Test(negotiate, no_nics_interrupts_are_trusted)
{
	static const char *const drivers[] = {"net_e1000_em", "net_e1000_igb", "net_ixgbe",
	                                      "net_i40e",     "net_virtio",    "net_unheard_of"};

	for (size_t i = 0; i < RTE_DIM(drivers); i++)
		cr_expect_not(quirks_of(drivers[i])->interrupts_work, "%s", drivers[i]);
	cr_expect(quirks_of("net_tap")->interrupts_work);
}
