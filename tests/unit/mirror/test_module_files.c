/* Out-of-tree modules on a kernel that lists no hooks. libkmod reads the files of made_up_module.c.
 */
#include <criterion/criterion.h>
#include <errno.h>
#include <libkmod.h>
#include <stdio.h>
#include <unistd.h>

#include "fwd/mirror/cause/checks.h"

static const char *loaded, *version = "1.0\n";
static unsigned files_read;

int fake_open_file(const struct netns *netns, const char *path,
                   int flags) __asm__("__wrap_netns_open_file");
int fake_find(struct kmod_ctx *library, const char *name,
              struct kmod_module **module) __asm__("__wrap_kmod_module_new_from_name");

int fake_open_file(const struct netns *netns __rte_unused, const char *path, int flags __rte_unused)
{
	const char *text = strcmp(path, "/proc/sys/kernel/tainted") == 0 ? "12288\n"
	                   : strcmp(path, "/proc/modules") == 0          ? loaded
	                   : strstr(path, "/version") != NULL            ? version
	                                                                 : NULL;
	int ends[2];

	if (text == NULL)
		return -ENOENT;
	RTE_VERIFY(pipe(ends) == 0 && dprintf(ends[1], "%s", text) > 0);
	close(ends[1]);
	return ends[0];
}

int fake_find(struct kmod_ctx *library, const char *name, struct kmod_module **module)
{
	char path[512];

	files_read++;
	snprintf(path, sizeof(path), MODULES_FOLDER "/%s.ko", name);
	return kmod_module_new_from_path(library, path, module);
}

static struct netlink no_netfilter;
static struct namespace_causes causes = {.netfilter = &no_netfilter};

static const char *cause_with(const char *modules)
{
	static struct finding finding;

	loaded = modules;
	finding = (struct finding){0};
	cr_assert_eq(check_modules(&causes, &finding), 0);
	cr_assert(cause_equal(&finding.causes[IPV4], &finding.causes[IPV6]) &&
	          cause_equal(&finding.causes[IPV4], &finding.input[IPV4]));
	return finding.causes[IPV4].text;
}

#define LINE(name, taints) name " 16384 1 user, Live 0xffffffffc0a00000" taints "\n"

Test(module_files, one_that_imports_no_way_to_a_hook_is_no_cause)
{
	cr_assert_str_empty(cause_with(LINE("plain", " (OE)") LINE("igb_uio", " (O)")
	                                       LINE("nf_tables", "") LINE("unsigned", " (E)")));
}

Test(module_files, one_that_does_is_a_cause_while_it_is_loaded)
{
	cr_assert_str_eq(
		cause_with(LINE("plain", " (OE)") LINE("hooking", " (POE)")),
		"the out-of-tree module hooking may have a netfilter hook: it calls for one");
	cr_assert_str_empty(cause_with(LINE("plain", " (OE)")));
	cr_assert_eq(files_read, 2);
}

Test(module_files, so_is_one_without_a_file)
{
	cr_assert_not_null(strstr(cause_with(LINE("by_hand", " (OE)")), "finds no file"));
}

Test(module_files, and_one_whose_file_is_another)
{
	cr_assert_not_null(strstr(cause_with(LINE("in_tree", " (OE)")), "is another"));
	version = "2.0\n";
	cr_assert_not_null(strstr(cause_with(LINE("plain", " (OE)")), "is another"));
}
