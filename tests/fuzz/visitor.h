/*
 * The real server loop and the real client, on a back end in a scratch directory. An input is a
 * run of requests by an ordinary user. Whatever they are, the server answers each in good form,
 * tells nothing from outside the export, and lets all that they made be removed again.
 */
#pragma once

#include "lwfs/server/backend.h"

/* Returns its path. It holds outside/secret, which anyone may change. */
const char *scratch_make(void);

/* `finish` closes the back end, at exit. */
void visitor_start(struct backend *backend, const char *export, void (*finish)(struct backend *));
void visitor_run(const uint8_t *data, size_t size);
