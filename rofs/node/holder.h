#pragma once

#include "rofs/node/source.h"

/*
 * Leaves behind a holder, which has mounted the image, with one hold for this user. It returns once
 * the files can be read. `lock` is the mount's.
 */
int holder_start(struct plan *plan, int lock, struct problem *problem);
