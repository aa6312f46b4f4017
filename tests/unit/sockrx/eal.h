#pragma once

/* Starts DPDK without privileges, devices or files, and leaves the thread free to use any CPU. */
void eal_start(void);
