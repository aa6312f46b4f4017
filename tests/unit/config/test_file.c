#include <stdio.h>
#include <unistd.h>

#include "fixture.h"
#include "syntax/lines.h"

TestSuite(file, .init = enter_scratch, .fini = leave_scratch);

Test(file, a_port_and_its_device_are_enough)
{
	struct config config;
	const struct port_config *port = &config.ports[0];

	load(&config, "[port em0]\ndevice = net_null0\n");
	cr_expect(config.burst == 64 && config.hz == 0 && config.quota == 0 && !config.idle_spin);
	cr_expect(config.netns == NULL && config.variant == NULL && CPU_COUNT(&config.cpus) == 0);
	cr_expect_str_eq(config.socket, "/run/fwd/fwd.sock");
	cr_expect(config.port_count == 1 && port->line == 2 && !port->is_pci && !port->has_mac);
	cr_expect(port->mtu == 1500 && port->rx_queues == 0);
	cr_expect(port->rx_descriptors == 1024 && port->tx_descriptors == 1024);
	for (unsigned i = 0; i < PUNT_CLASSES; i++)
		cr_expect_eq(config.punt_rates[i], punt_classes[i].default_rate);
	config_free(&config);
}

Test(file, every_way_to_write_it_loads_the_same)
{
	static const char *const texts[] = {
		"[fwd]\ncpus = 1,3-4\nnetns = r\nvariant = avx2\n[punt]\nicmp_error = 50000\n[port em0]\n"
		"device = 0000:0a:00.0\nmac = 02:00:00:00:0a:0b\nrx_descriptors = 4096\n",
		"\ufeff[FWD]\r\n\tCPUs=1, 3 - 4 ; three\r\n\tNetns\t=\t\"r\"\r\n  variant: AVX2\r\n\r\n"
		"[ Punt ] # rates\r\nICMP-error = 50k\r\n[PORT  \"em0\"]\r\n    Device = 0A:00.0\t# NIC\r\n"
		"    MAC = 02-00-00-00-0A-0B\r\n    rx_descriptors = 4K",
		"[fwd]\rcpus\u00a0=\u00a01 3 4\r[punt]\ricmp_error = 0xC350#hex\r[fwd]\rnetns = \u201cr\u201d\r"
		"variant = avx2\u200b\r[poll]\r[port em0]\rdevice = pci:a:0.0\rmac = 0200.0000.0a0b\r"
		"rx_descriptors = 4096;all\r",
	};

	for (size_t i = 0; i < COUNT(texts); i++) {
		struct config config;

		load(&config, texts[i]);
		cr_expect(CPU_COUNT(&config.cpus) == 3 && CPU_ISSET(1, &config.cpus) &&
		          CPU_ISSET(3, &config.cpus) && CPU_ISSET(4, &config.cpus));
		cr_expect_eq(config.cpus_line, 2);
		cr_expect_str_eq(config.netns, "r");
		cr_expect_str_eq(config.variant, "avx2");
		cr_expect_eq(config.punt_rates[CLASS_ICMP_ERROR], 50000);
		cr_expect_str_eq(config.ports[0].name, "em0");
		cr_expect_str_eq(config.ports[0].device, "0000:0a:00.0");
		cr_expect(config.ports[0].is_pci && config.ports[0].has_mac);
		cr_expect_arr_eq(config.ports[0].mac, "\x02\0\0\0\x0a\x0b", MAC_BYTES);
		cr_expect_eq(config.ports[0].rx_descriptors, 4096);
		config_free(&config);
	}
}

Test(file, device_arguments_are_kept_whole)
{
	struct config config;

	load(&config, "[port a]\ndevice = 0B:00.1,Key=A;b#c ; comment\n"
	              "[port b]\ndevice = net_tap0, iface = x\n"
	              "[port c]\ndevice = \"net_pcap0,rx_pcap=/a #1.pcap\" # comment\n");
	cr_expect_str_eq(config.ports[0].device, "0000:0b:00.1,Key=A;b#c");
	cr_expect_str_eq(config.ports[1].device, "net_tap0,iface=x");
	cr_expect_str_eq(config.ports[2].device, "net_pcap0,rx_pcap=/a #1.pcap");
	config_free(&config);
}

static void write_line_of(int bytes)
{
	FILE *file = fopen("fwd.conf", "w");

	fprintf(file, "[port em0]\r\ndevice =%*s\r\nmtu = 9000\r\n", bytes - 8, "net_null0");
	fclose(file);
}

Test(file, a_line_may_be_as_long_as_the_limit)
{
	struct config config;
	struct error error;

	write_line_of(LINE_BYTES_MAX);
	cr_assert_eq(try_load(&config, "", &error), 0, "%s", error.text);
	cr_expect_str_eq(config.ports[0].device, "net_null0");
	cr_expect_eq(config.ports[0].mtu, 9000);
	config_free(&config);
	write_line_of(LINE_BYTES_MAX + 1);
	expect_refusal("fwd.conf:2: ", "limit of 1 MiB");
}

Test(file, a_crlf_split_between_reads_ends_one_line)
{
	FILE *file = fopen("fwd.conf", "w");

	fputs(" ", file);
	for (unsigned i = 0; i < 100000; i++)
		fputs("\r\n", file);
	fputs("[oops]\r\n", file);
	fclose(file);
	expect_refusal("fwd.conf:100001: ", "unknown section");
}

Test(file, names_and_paths_are_taken_as_written)
{
	static const struct {
		const char *written, *meant;
	} names[] = {
		{"Bob\u2019s", "Bob\u2019s"},
		{"a\u201cb\u201d\u2013c", "a\u201cb\u201d\u2013c"},
		{"a\u00a0b\u3000c\td", "a\u00a0b\u3000c\td"},
		{"a\u200bb\ufeffc", "a\u200bb\ufeffc"},
		{"caf\xe9", "caf\xe9"},
		{"\u2018Bob\u2019s\u2019", "Bob\u2019s"},
		{"\u201c\u00a0a\u200b\" # caf\xe9", "\u00a0a\u200b"},
		{"\u00a0\u200b\033[1ma\033[0m\u200e\u00a0; b", "a"},
	};

	for (size_t i = 0; i < COUNT(names); i++) {
		const char *name = names[i].written, *meant = names[i].meant;
		struct config config;
		char text[512];

		write_text(meant, "blackhole 198.19.0.0/24\n");
		snprintf(text, sizeof(text),
		         TWO_PORTS
		         "[fwd]\nnetns=%s\nsocket: %s\nsocket_group\u00a0= %s\n[routes]\n"
		         "file = %s\n[service s]\ntype = file\nlisten = *:80\npath = %s\n",
		         name, name, name, name, name);
		load(&config, text);
		cr_expect_str_eq(config.netns, meant);
		cr_expect_str_eq(config.socket, meant);
		cr_expect_str_eq(config.socket_group, meant);
		cr_expect_str_eq(config.services[0].settings.path, meant);
		cr_expect_eq(config.provision.routes.count, 1);
		config_free(&config);
		unlink(meant);
	}
}

Test(file, a_devices_arguments_are_taken_as_written_between_any_spaces)
{
	struct config config;

	load(&config,
	     "[port a]\ndevice = net_\u200bpcap0\u00a0,\u00a0rx_pcap\u200b=\u2009/Bob\u2019s\u00a0"
	     "a\u200b.pcap\u00a0, x=y\n[port b]\ndevice = xdp:\u00a0eth0\n");
	cr_expect_str_eq(config.ports[0].device,
	                 "net_pcap0,rx_pcap=/Bob\u2019s\u00a0a\u200b.pcap,x=y");
	cr_expect_str_eq(config.ports[1].device, "xdp:eth0");
	config_free(&config);
}

Test(file, what_is_not_text_is_named)
{
	write_bytes("fwd.conf", "\xff\xfe[\0f\0w\0", 8);
	expect_refusal("fwd.conf:1: ", "not UTF-8");
	write_bytes("fwd.conf", "\0[\0f\0w\0d", 8);
	expect_refusal("fwd.conf:1: ", "not UTF-8");
	write_bytes("fwd.conf", "\x1f\x8b\x08\0", 4);
	expect_refusal("fwd.conf:1: ", "not UTF-8");
	write_bytes("fwd.conf", "[fwd]\n# a\0b\n", 12);
	expect_refusal("fwd.conf:2: ", "NUL byte");
	cr_assert_eq(truncate("fwd.conf", FILE_BYTES_MAX + 1L), 0);
	expect_refusal("fwd.conf is larger", "1 GiB");
}

Test(file, the_example_loads_with_the_route_file_beside_it)
{
	struct config config;
	struct error error;

	cr_assert_eq(symlink(EXAMPLES, "examples"), 0);
	cr_assert_eq(try_load(&config, "--config examples/router.conf", &error), 0, "%s",
	             error.text);
	cr_expect_str_eq(config.netns, "router");
	cr_expect(config.port_count == 2 && config.ports[1].mtu == 9000);
	cr_expect(config.provision.addresses.count == 4 && config.provision.neighbors.count == 1);
	cr_expect_eq(config.provision.routes.count, 8);
	config_free(&config);
}
