/* As much of a kernel module as libkmod looks at. It is never loaded. */
#ifndef INFORMATION
#define INFORMATION "author=none"
#endif

__attribute__((section(".modinfo"))) const char information[] = "version=1.0\0" INFORMATION;

int IMPORT(void);
int init_module(void);

int init_module(void)
{
	return IMPORT();
}
