#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#include "fwd/packet/reason.h"

Test(reason, the_manual_has_a_row_for_every_reason)
{
	static char manual[1 << 16];
	FILE *file = fopen(SOURCE_ROOT "/docs/counters.md", "re");

	cr_assert(file != NULL && fread(manual, 1, sizeof(manual) - 1, file) > 0);
	fclose(file);
	for (int reason = REASON_NONE + 1; reason < REASONS; reason++) {
		const struct reason_info *info = &reasons[reason];
		char row[256];

		cr_assert_not_null(info->name, "reason %d has no name", reason);
		if (reason_is_drop(reason))
			snprintf(row, sizeof(row), "| `%s` | %s |\n", info->name, info->meaning);
		else
			snprintf(row, sizeof(row), "| `%s` | `%s` | %s |\n", info->name,
			         punt_classes[info->class].name, info->meaning);
		cr_expect_not_null(strstr(manual, row), "docs/counters.md lacks: %s", row);
	}
}
