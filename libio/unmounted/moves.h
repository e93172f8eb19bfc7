/*
 * Moving a shadow's open when its server drains, or a better one is back. With no thread, that
 * happens at the next call on it. An open stays for as long as it has locks.
 */
#pragma once

#include "libio/unmounted/tokens.h"

/* Moves it, if it should go and can. */
void shadow_follow(struct shadow *shadow);

/* Waits while another thread or process is moving it. */
void shadow_await_move(struct shadow *shadow);

/* These enclose each try of a lock. The first moves it beforehand; nobody does in between. */
void shadow_begin_locking(struct shadow *shadow);
void shadow_end_locking(struct shadow *shadow);
