#include "fwd/mirror/cause/module_files.h"

#include <errno.h>
#include <fcntl.h>
#include <libkmod.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_common.h>

int module_attribute(const struct netns *netns, const char *module, const char *attribute,
                     char *text, size_t size)
{
	char path[160];
	ssize_t length;
	int fd, result;

	text[0] = '\0';
	snprintf(path, sizeof(path), "/sys/module/%s/%s", module, attribute);
	fd = netns_open_file(netns, path, O_RDONLY);
	if (fd < 0)
		return fd;
	length = read(fd, text, size - 1);
	result = length < 0 ? -errno : 0;
	close(fd);
	text[length < 0 ? 0 : length] = '\0';
	text[strcspn(text, "\n")] = '\0';
	return result;
}

static bool registers_hooks(const char *symbol)
{
	static const char *const beginnings[] = {
		"nf_register_net_hook",    "nf_hook_entries_insert",  "nf_nat_ipv4_register_fn",
		"nf_nat_ipv6_register_fn", "nf_nat_inet_register_fn", "ipt_register_table",
		"ip6t_register_table",
	};

	for (size_t i = 0; i < RTE_DIM(beginnings); i++) {
		if (strncmp(symbol, beginnings[i], strlen(beginnings[i])) == 0)
			return true;
	}
	return false;
}

/* A module that was loaded by hand may have the name of an installed one. */
static bool is_as_loaded(const struct netns *netns, const char *name, const struct kmod_list *info)
{
	static const char *const keys[] = {"srcversion", "version"};
	const struct kmod_list *entry;

	for (size_t i = 0; i < RTE_DIM(keys); i++) {
		const char *installed = "";
		char loaded[128];

		kmod_list_foreach(entry, info)
		{
			if (strcmp(kmod_module_info_get_key(entry), "intree") == 0)
				return false;
			if (strcmp(kmod_module_info_get_key(entry), keys[i]) == 0)
				installed = kmod_module_info_get_value(entry);
		}
		module_attribute(netns, name, keys[i], loaded, sizeof(loaded));
		if (strcmp(installed, loaded) != 0)
			return false;
	}
	return true;
}

static enum module_verdict judge_file(const struct netns *netns, const char *name,
                                      const struct kmod_module *module)
{
	enum module_verdict verdict = MODULE_HARMLESS;
	struct kmod_list *info = NULL, *imports = NULL, *entry;

	if (kmod_module_get_path(module) == NULL || kmod_module_get_info(module, &info) <= 0 ||
	    kmod_module_get_dependency_symbols(module, &imports) < 0)
		verdict = MODULE_NOT_INSTALLED;
	else if (!is_as_loaded(netns, name, info))
		verdict = MODULE_MISMATCHED;
	kmod_list_foreach(entry, imports)
	{
		if (verdict == MODULE_HARMLESS &&
		    registers_hooks(kmod_module_dependency_symbol_get_symbol(entry)))
			verdict = MODULE_MAY_HOOK;
	}
	kmod_module_info_free_list(info);
	kmod_module_dependency_symbols_free_list(imports);
	return verdict;
}

static enum module_verdict judge(const struct netns *netns, const char *name)
{
	static const char *const no_config[] = {NULL};
	enum module_verdict verdict = MODULE_NOT_INSTALLED;
	struct kmod_module *module;
	struct kmod_ctx *library;

	/* DPDK's own driver for NICs behind no IOMMU, which is often loaded from its build tree. */
	if (strcmp(name, "igb_uio") == 0)
		return MODULE_HARMLESS;
	library = kmod_new(NULL, no_config);
	if (library == NULL)
		return verdict;
	kmod_set_log_priority(library, 0);
	if (kmod_module_new_from_name(library, name, &module) == 0) {
		verdict = judge_file(netns, name, module);
		kmod_module_unref(module);
	}
	kmod_unref(library);
	return verdict;
}

/* A file that was missing is looked for again, since that costs little. */
static enum module_verdict recall_or_judge(const struct judged_modules *judged,
                                           const struct netns *netns,
                                           const struct judged_module *module)
{
	for (size_t i = 0; i < judged->all.count; i++) {
		const struct judged_module *known = &judged->all.items[i];

		if (strcmp(known->name, module->name) == 0 && known->size == module->size &&
		    known->address == module->address && known->verdict != MODULE_NOT_INSTALLED)
			return known->verdict;
	}
	return judge(netns, module->name);
}

/* Reads "name size uses users state address (taints)". Returns whether it is out of tree. */
static bool read_line(const char *line, struct judged_module *module)
{
	const char *taints = strrchr(line, '('), *address = strstr(line, " 0x");
	const size_t length = strcspn(line, " ");

	snprintf(module->name, sizeof(module->name), "%.*s", (int)length, line);
	module->size = strtoull(line + length, NULL, 10);
	module->address = address != NULL ? strtoull(address, NULL, 16) : 0;
	return taints != NULL && strchr(taints, 'O') != NULL;
}

int module_files_judge(struct judged_modules *judged, const struct netns *netns,
                       struct cause *cause)
{
	static const char *const because[] = {
		[MODULE_MAY_HOOK] = "it calls for one",
		[MODULE_MISMATCHED] = "its file in /lib/modules is another",
		[MODULE_NOT_INSTALLED] = "fwd finds no file of it in /lib/modules",
	};
	int fd = netns_open_file(netns, "/proc/modules", O_RDONLY), result = 0;
	FILE *list = fd >= 0 ? fdopen(fd, "r") : NULL;
	struct judged_modules present = {0};
	char *line = NULL;
	size_t room = 0;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd; /* a kernel without modules has no list */
	if (list == NULL) {
		close(fd);
		return -ENOMEM;
	}
	while (result == 0 && getline(&line, &room, list) > 0) {
		struct judged_module module;

		if (!read_line(line, &module))
			continue;
		module.verdict = recall_or_judge(judged, netns, &module);
		if (module.verdict != MODULE_HARMLESS)
			cause_set(cause, "the out-of-tree module %s may have a netfilter hook: %s",
			          module.name, because[module.verdict]);
		result = array_push(&present.all, module) ? 0 : -ENOMEM;
	}
	result = result ?: feof(list) ? 0 : -EIO;
	fclose(list);
	free(line);
	free(judged->all.items);
	*judged = present;
	return result;
}
