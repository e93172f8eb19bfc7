#pragma once

#include "core/problem.h"

/* Detaches every mount of `type` on `path`, though it be dead or busy. Asks the mount nothing. */
int unmount(const char *path, const char *type, struct problem *problem);
