#include "fixture.h"

TestSuite(options, .init = enter_scratch, .fini = leave_scratch);

Test(options, none_gives_the_defaults)
{
	char *argv[] = {"fwd", NULL};
	struct options options;
	struct error error;

	cr_assert_eq(options_parse(&options, 1, argv, &error), 0);
	cr_expect_str_eq(options.config_path, "/etc/fwd/fwd.conf");
	cr_expect(options.eal_argc == 0 && !options.check && !options.help && !options.version);
	cr_expect_eq(options.stats_period, 0);
}

Test(options, words_before_the_dashes_are_for_eal)
{
	char *argv[] = {"fwd",
	                "-l",
	                "0-1",
	                "--socket-mem=64",
	                "--",
	                "--check",
	                "--config=a.conf",
	                "--stats-period",
	                "0.5",
	                "-h",
	                "--version"};
	struct options options;
	struct error error;

	cr_assert_eq(options_parse(&options, COUNT(argv), argv, &error), 0);
	cr_expect(options.eal_argc == 3 && options.eal_argv == argv + 1);
	cr_expect(options.check && options.help && options.version);
	cr_expect_str_eq(options.config_path, "a.conf");
	cr_expect_eq(options.stats_period, 0.5);
}

Test(options, flags_override_the_file_on_every_port)
{
	struct config config;
	struct error error;

	write_text("fwd.conf", "[fwd]\ncpus = 1\nvariant = avx2\n[poll]\nburst = 8\n" TWO_PORTS
	                       "rx_descriptors = 64\n");
	cr_assert_eq(
		try_load(&config,
	                 "--burst 4 --burst=32 --rxd 256 --txd 512 --rxq 2 --hz 2000 --quota 100 "
	                 "--idle spin --cpus 2-3 --socket s.sock --variant auto",
	                 &error),
		0);
	cr_expect(config.burst == 32 && config.hz == 2000 && config.quota == 100 &&
	          config.idle_spin);
	cr_expect(CPU_COUNT(&config.cpus) == 2 && CPU_ISSET(3, &config.cpus) &&
	          config.cpus_line == 0);
	cr_expect_str_eq(config.socket, "s.sock");
	cr_expect_null(config.variant);
	for (unsigned i = 0; i < 2; i++) {
		cr_expect_eq(config.ports[i].rx_descriptors, 256);
		cr_expect_eq(config.ports[i].tx_descriptors, 512);
		cr_expect_eq(config.ports[i].rx_queues, 2);
	}
	config_free(&config);
}

Test(options, a_bad_flag_gets_its_cause_and_cure)
{
	static const char *const cases[][2] = {
		{"--rxd 0",
	         "--rxd: rx_descriptors must be a whole number from 1 to 65535, not `0`"},
		{"--txd 65536", "--txd: tx_descriptors must be a whole number from 1 to 65535"},
		{"--burst -1", "from 1 to 512"},
		{"--burst", "--burst needs a value"},
		{"--burst --check", "--burst needs a value"},
		{"--check=yes", "--check takes no value"},
		{"--brust 4", "did you mean `--burst`?"},
		{"-l 0-1", "EAL options go before `--`"},
		{"--no-huge", "EAL options go before `--`"},
		{"--socket-mem 64", "EAL options go before `--`"},
		{"--", "move it after the `--`"},
		{"other.conf", "--config FILE"},
		{"--stats-period nan", "--stats-period must be"},
		{"--config absent.conf", "cannot read absent.conf: No such file"},
		{"--config .", ". is a directory"},
	};

	write_text("fwd.conf", TWO_PORTS);
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct error error = {0};
		struct config config;

		cr_expect_lt(try_load(&config, cases[i][0], &error), 0, "%s", cases[i][0]);
		cr_expect_not_null(strstr(error.text, cases[i][1]), "%s: %s", cases[i][0],
		                   error.text);
	}
}
