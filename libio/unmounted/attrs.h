#pragma once

#include "libio/unmounted/walk.h"

struct stat stat_on(const struct volume *volume, const struct attr *attr);

/* As access(2) would by the mode alone, for the effective ids or the real ones. */
int check_access(const struct attr *attr, int mode, bool is_effective);
