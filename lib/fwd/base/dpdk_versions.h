/* All that differs, for fwd, between DPDK 22.11 and 25.11. */
#pragma once

#include <rte_version.h>

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define RTE_TEL_UINT_VAL RTE_TEL_U64_VAL
#define rte_tel_data_add_array_uint rte_tel_data_add_array_u64
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

/* From 25.11, only drivers are told for how many queues DPDK keeps statistics. */
#if RTE_VERSION >= RTE_VERSION_NUM(25, 11, 0, 0) && !defined(RTE_ETHDEV_QUEUE_STAT_CNTRS)
#define RTE_ETHDEV_QUEUE_STAT_CNTRS 16
#endif

/* Whether VFIO is given one DMA mapping for each page, and not one for each run of them. */
#define DPDK_MAPS_EACH_PAGE (RTE_VERSION >= RTE_VERSION_NUM(23, 7, 0, 0))

/* For a call that 25.11 deprecates and has nothing in place of. */
#define DPDK_DEPRECATED(call) \
	do { \
		_Pragma("GCC diagnostic push"); \
		_Pragma("GCC diagnostic ignored \"-Wdeprecated-declarations\""); \
		call; \
		_Pragma("GCC diagnostic pop"); \
	} while (0)
