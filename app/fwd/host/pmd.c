#include "host/pmd.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <jansson.h>
#include <rte_common.h>

#define PLUGINS RTE_EAL_PMD_PATH "/librte_net_"
/* Each driver describes itself in JSON behind this text, which dpdk-pmdinfo.py reads too. */
#define DESCRIPTION "PMD_INFO_STRING= "

enum {
	ANY_ID = 0xffff
};

/* The plugins for each vendor's NICs. They are read first, and named if they are missing. */
static const struct {
	uint16_t vendor;
	const char *plugin;
} vendors[] = {
	{0x8086, "e1000"},  {0x8086, "ixgbe"},    {0x8086, "i40e"},    {0x8086, "iavf"},
	{0x8086, "ice"},
#ifdef RTE_NET_IGC /* later a part of e1000 */
	{0x8086, "igc"},
#endif
	{0x15b3, "mlx5"},   {0x15b3, "mlx4"},     {0x14e4, "bnxt"},    {0x14e4, "bnx2x"},
	{0x1af4, "virtio"}, {0x1d0f, "ena"},      {0x15ad, "vmxnet3"}, {0x1ae0, "gve"},
	{0x1077, "qede"},   {0x1425, "cxgbe"},    {0x1924, "sfc"},     {0x1137, "enic"},
	{0x19ee, "nfp"},    {0x1d6a, "atlantic"},
};

static bool has_id(const json_t *description, const struct pci_device *device)
{
	const json_t *ids;
	size_t index;

	json_array_foreach(json_object_get(description, "pci_ids"), index, ids) {
		json_int_t vendor = json_integer_value(json_array_get(ids, 0));
		json_int_t model = json_integer_value(json_array_get(ids, 1));

		if (vendor == device->vendor && (model == device->model || model == ANY_ID))
			return true;
	}
	return false;
}

static void read_descriptions(const char *at, const char *end, const struct pci_device *device,
                              struct pmd *pmd)
{
	while (pmd->name[0] == '\0' &&
	       (at = memmem(at, end - at, DESCRIPTION, strlen(DESCRIPTION))) != NULL) {
		json_t *description;

		at += strlen(DESCRIPTION);
		description = json_loadb(at, end - at, JSON_DISABLE_EOF_CHECK, NULL);
		pmd->can_tell |= description != NULL;
		if (has_id(description, device))
			snprintf(pmd->name, sizeof(pmd->name), "%s",
			         json_string_value(json_object_get(description, "name")) ?: "?");
		json_decref(description);
	}
}

static void read_plugin(const char *path, const struct pci_device *device, struct pmd *pmd)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat file;
	char *bytes;

	if (fd < 0)
		return;
	bytes = fstat(fd, &file) == 0 ? mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
	                              : MAP_FAILED;
	close(fd);
	if (bytes == MAP_FAILED)
		return;
	read_descriptions(bytes, bytes + file.st_size, device, pmd);
	munmap(bytes, file.st_size);
}

/* `plugin` may be a pattern. Returns whether any is installed. */
static bool read_plugins(const char *plugin, const struct pci_device *device, struct pmd *pmd)
{
	char pattern[PATH_MAX];
	glob_t found = {0};
	bool any;

	snprintf(pattern, sizeof(pattern), PLUGINS "%s.so.*.*", plugin);
	any = glob(pattern, 0, NULL, &found) == 0;
	for (size_t i = 0; pmd->name[0] == '\0' && i < found.gl_pathc; i++)
		read_plugin(found.gl_pathv[i], device, pmd);
	globfree(&found);
	return any;
}

/* A package's name ends in DPDK's ABI number, behind a dash if a digit comes before. */
static void add_package(struct pmd *pmd, const char *plugin)
{
	size_t used = strlen(pmd->packages);

	snprintf(pmd->packages + used, sizeof(pmd->packages) - used, "%slibrte-net-%s%s%d",
	         used > 0 ? " " : "", plugin, isdigit(plugin[strlen(plugin) - 1]) ? "-" : "",
	         RTE_VER_YEAR + (RTE_VER_MONTH >= 11));
}

struct pmd pmd_find(const struct pci_device *device)
{
	struct pmd pmd = {0};

	if (device->vendor == 0)
		return pmd;
	for (size_t i = 0; pmd.name[0] == '\0' && i < RTE_DIM(vendors); i++) {
		if (vendors[i].vendor == device->vendor &&
		    !read_plugins(vendors[i].plugin, device, &pmd))
			add_package(&pmd, vendors[i].plugin);
	}
	if (pmd.name[0] == '\0')
		read_plugins("*", device, &pmd);
	return pmd;
}

static bool any_file_matches(const char *pattern)
{
	glob_t found = {0};
	bool any = glob(pattern, GLOB_BRACE, NULL, &found) == 0;

	globfree(&found);
	return any;
}

const char *pmd_missing_firmware(const struct pmd *pmd, const char *devargs)
{
	/* DPDK also reads a file that is compressed. */
	static const struct {
		const char *driver, *file, *pattern;
	} needs[] = {
		{"net_ice", "/lib/firmware/intel/ice/ddp/ice.pkg",
	         "/lib/firmware/{,updates/}intel/ice/ddp/ice{,-????????????????}.pkg{,.xz,.zst}"},
		{"net_qede", "/lib/firmware/qed/qed_init_values-8.40.33.0.bin",
	         "/lib/firmware/qed/qed_init_values-8.40.33.0.bin{,.xz,.zst}"},
		{"net_bnx2x", "/lib/firmware/bnx2x/bnx2x-e2-7.13.11.0.fw",
	         "/lib/firmware/bnx2x/bnx2x-{e1h,e2}-7.13.11.0.fw{,.xz,.zst}"},
	};

	/* With either argument, ice can do without the usual file. */
	if (strstr(devargs, ",safe-mode-support=1") != NULL ||
	    strstr(devargs, ",ddp_pkg_file=") != NULL)
		return NULL;
	for (size_t i = 0; i < RTE_DIM(needs); i++) {
		if (strcmp(pmd->name, needs[i].driver) == 0 && !any_file_matches(needs[i].pattern))
			return needs[i].file;
	}
	return NULL;
}
