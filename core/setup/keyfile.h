/* The cluster key on disk: a file of 32 to 4,096 arbitrary bytes that only its owner can read. */
#pragma once

#include "core/key.h"
#include "core/problem.h"

/* Hashes the file's bytes into `key`. Refuses a file that group or others may read or write. */
int keyfile_load(const char *path, struct key *key, struct problem *problem);

/* Writes a new random key, with mode 0600. Gives -EEXIST, and changes nothing, if there is one. */
int keyfile_create(const char *path, struct problem *problem);
