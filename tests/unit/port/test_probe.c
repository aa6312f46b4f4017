/* On a made-up sysfs tree. */
#include <criterion/criterion.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fwd/port/probe.h"

#define DEVICE "bus/pci/devices/0000:03:00.0"

static const char *const folders[] = {"bus", "bus/pci", "bus/pci/devices", DEVICE};
static char root[] = "/tmp/fwd-sysfs-XXXXXX";
static struct error error;

static void make_tree(void)
{
	cr_assert(mkdtemp(root) != NULL && chdir(root) == 0);
	for (int i = 0; i < 4; i++)
		cr_assert_eq(mkdir(folders[i], 0700), 0);
}

static void remove_tree(void)
{
	unlink(DEVICE "/driver");
	for (int i = 3; i >= 0; i--)
		rmdir(folders[i]);
	rmdir(root);
}

TestSuite(probe, .init = make_tree, .fini = remove_tree);

Test(probe, a_missing_device_is_named)
{
	cr_assert_eq(probe_check_pci(root, "0000:04:00.0", &error), -ENODEV);
	cr_assert_not_null(strstr(error.text, "no PCI device 0000:04:00.0\n"));
}

Test(probe, an_unbound_device_gets_the_command_that_binds_it)
{
	cr_assert_eq(probe_check_pci(root, "0000:03:00.0", &error), -ENODEV);
	cr_assert_not_null(strstr(error.text, "dpdk-devbind.py --bind vfio-pci 0000:03:00.0"));
}

Test(probe, a_device_that_the_kernel_has_names_its_driver)
{
	cr_assert_eq(symlink("../../drivers/e1000e", DEVICE "/driver"), 0);
	cr_assert_eq(probe_check_pci(root, "0000:03:00.0", &error), -EBUSY);
	cr_assert_not_null(
		strstr(error.text, "0000:03:00.0 is still bound to the kernel's e1000e driver"));
}

Test(probe, a_bound_device_passes_with_its_arguments)
{
	cr_assert_eq(symlink("../../drivers/vfio-pci", DEVICE "/driver"), 0);
	cr_assert_eq(probe_check_pci(root, "0000:03:00.0,some=1", &error), 0);
}
