/* Who may connect, as administrators type it: "cn[0001-4096], login1, 10.1.0.0/16, fd00::7". */
#pragma once

#include "core/setup/networks.h"

struct allowlist;

/* Says what is wrong with `text`, and looks no name up. */
int allowlist_check(const char *text, struct problem *problem);

/*
 * Looks each name up, once. A name that is not found is logged, and admits nobody. With no `text`
 * the list is NULL, which admits everyone.
 */
int allowlist_load(const char *text, struct allowlist **list, struct problem *problem);
void allowlist_free(struct allowlist *list);

/* A Unix socket's peer is always admitted. */
bool allowlist_admits(const struct allowlist *list, const struct sockaddr *address);
