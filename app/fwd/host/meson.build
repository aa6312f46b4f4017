host_sources = files(
  'default_route.c',
  'doctor.c',
  'doctor_cpus.c',
  'doctor_device.c',
  'doctor_memory.c',
  'dpdk.c',
  'notify.c',
  'pci.c',
  'plan.c',
  'privileges.c',
  'sysfs.c',
)
