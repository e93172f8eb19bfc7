/* The items of a record that clients read and write. */
#pragma once

#include "hadafs/server/store/store.h"

/* Serves the four requests on extended attributes, and READLINK. */
int xattrs_serve(struct store *store, struct call *call);
