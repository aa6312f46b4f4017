#include <criterion/criterion.h>

#include "support/prefixes.h"

Test(ip, a_prefix_drops_its_host_bits)
{
	struct ip_prefix v4 = prefix("198.19.255.255/15");
	struct ip_prefix v6 = prefix("2001:DB8:FFFF::1/35");

	cr_assert_str_eq(ip_prefix_text(&v4).text, "198.18.0.0/15");
	cr_assert_str_eq(ip_prefix_text(&v6).text, "2001:db8:e000::/35");
}

Test(ip, a_prefix_covers_only_its_own_family_and_range)
{
	struct ip_prefix any4 = prefix("0.0.0.0/0"), wide = prefix("198.18.0.0/15");
	struct ip_prefix inside = prefix("198.19.0.0/16"), any6 = prefix("::/0");

	cr_assert(ip_prefix_covers(&any4, &wide));
	cr_assert(ip_prefix_covers(&wide, &inside));
	cr_assert(ip_prefix_covers(&wide, &wide));
	cr_assert_not(ip_prefix_covers(&inside, &wide));
	cr_assert_not(ip_prefix_covers(&any6, &wide));
}
