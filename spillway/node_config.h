/*
 * A further node's config is a copy of the cluster's, with its own number and mount paths. Its
 * first line has a checksum of the rest. The copy is kept up to date until the user changes it.
 */
#pragma once

#include <stdbool.h>

#include "core/problem.h"

/* `original` is the text of the cluster's config. Leaves a copy that was edited as it is. */
int node_config_write(const char *directory, size_t node, const char *original,
		      struct problem *problem);

bool node_config_is_edited(const char *path);
