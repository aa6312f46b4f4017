/* The config file's syntax: takes it apart and hands each setting to its section. */
#pragma once

#include "config/config.h"

/* Reads the file at `config->path` into `config`. */
int config_read(struct config *config, struct error *error);
