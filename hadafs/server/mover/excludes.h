/* The patterns of --exclude, as rsync(1) has them. Bytes are matched, whatever they encode. */
#pragma once

#include "hadafs/staging.h"

/* `path` starts at the top of the transfer, with no slash. */
bool pattern_excludes(const char *pattern, const char *path, bool is_directory);

bool excludes_match(const struct texts *patterns, const char *path, bool is_directory);
