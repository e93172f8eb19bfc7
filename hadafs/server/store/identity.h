/* A small text file that says whose a store is, and can be read without touching anything else. */
#pragma once

#include "hadafs/server/hadafs.h"

/* Gives -ENOENT for a directory that may become a store. */
int identity_check(const struct hadafs_settings *settings, struct problem *problem);

/* Comes last when a store is made, and makes all of it durable. */
int identity_write(const struct hadafs_settings *settings, int directory);
