/* The mount's side of the board that lwfs/bypass.h describes. */
#pragma once

#include "lwfs/fuse/mount.h"

/* It stands for no slot, and its epoch is never granted. */
#define NO_SLOT 0

int board_create(struct mount *mount);

/* It can be mapped only for reading. */
int board_descriptor(const struct mount *mount);

static inline uint64_t board_next_tick(struct mount *mount)
{
	return ++mount->board->tick;
}

static inline void board_end_epoch(struct mount *mount, uint32_t slot)
{
	mount->board->epochs[slot] = board_next_tick(mount);
}

uint32_t board_take_slot(struct mount *mount);
void board_give_slot(struct mount *mount, uint32_t slot);

/* Each call with true is matched by one with false. */
void board_watch(struct mount *mount, uint64_t ino, bool watched);
void board_mark_staged(struct mount *mount, uint64_t ino, bool staged);
