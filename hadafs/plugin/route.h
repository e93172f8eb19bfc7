/* Which paths lead into HADAFS. Only the config is read, so a dead server harms no other path. */
#pragma once

#include "core/setup/path.h"

/*
 * Whether `path` enters HADAFS, from the working directory and through any symbolic links outside.
 * If so, `inside` gets it as libhadafs takes it. A config that can't be read is reported once on
 * standard error, and then no path does.
 */
bool route_to_hadafs(const char *path, struct path *inside);
