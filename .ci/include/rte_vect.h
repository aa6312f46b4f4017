/*
 * DPDK's header includes every intrinsic that GCC has, which takes a third of each file's time.
 * This gives it only those that it uses. The code that GCC generates is the same.
 */
#pragma GCC system_header

#ifdef __AVX__
#include <immintrin.h>
#else
#include <nmmintrin.h>
#endif

#pragma push_macro("_X86INTRIN_H_INCLUDED")
#define _X86INTRIN_H_INCLUDED
#include_next <rte_vect.h>
#pragma pop_macro("_X86INTRIN_H_INCLUDED")
