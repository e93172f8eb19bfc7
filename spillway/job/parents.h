/*
 * Making the directories that lead to a copy's destination. The copy itself makes the last part,
 * and reports whatever goes wrong here. A path is from its file system's root.
 */
#pragma once

#include "hadafs/client/bridge.h"

void make_parents(struct bridge *bridge, const char *path);

/* The same through a forwarder, as the user that `config` acts for. */
void make_global_parents(const struct config *config, const char *path);
