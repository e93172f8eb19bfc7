#include "lwfs/fuse/board.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

struct board_keeper {
	int fd;
	pthread_mutex_t mutex;
	uint32_t slots_used; /* no slot above this was ever taken */
	uint32_t free_count;
	uint32_t free_slots[BOARD_SLOTS];
	uint32_t stages[BOARD_STAGE_BUCKETS];
};

int board_create(struct mount *mount)
{
	AUTO_CLOSE int fd = memfd_create("spillway-board", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || ftruncate(fd, sizeof(struct board)) < 0)
		return -errno;
	mount->board = mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (mount->board == MAP_FAILED ||
	    fcntl(fd, F_ADD_SEALS,
		  F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return -errno;
	mount->board_keeper = calloc(1, sizeof(*mount->board_keeper));
	if (!mount->board_keeper)
		return -ENOMEM;
	mount->board_keeper->fd = take_fd(&fd);
	pthread_mutex_init(&mount->board_keeper->mutex, NULL);
	return 0;
}

int board_descriptor(const struct mount *mount)
{
	return mount->board_keeper->fd;
}

uint32_t board_take_slot(struct mount *mount)
{
	struct board_keeper *keeper = mount->board_keeper;

	LOCKED(&keeper->mutex);
	if (keeper->free_count)
		return keeper->free_slots[--keeper->free_count];
	if (keeper->slots_used == BOARD_SLOTS - 1)
		return NO_SLOT;
	board_end_epoch(mount, ++keeper->slots_used);
	return keeper->slots_used;
}

void board_give_slot(struct mount *mount, uint32_t slot)
{
	struct board_keeper *keeper = mount->board_keeper;

	if (slot == NO_SLOT)
		return;
	board_end_epoch(mount, slot);

	LOCKED(&keeper->mutex);
	keeper->free_slots[keeper->free_count++] = slot;
}

void board_watch(struct mount *mount, uint64_t ino, bool watched)
{
	mount->board->watched[board_bucket(ino, BOARD_WATCH_BUCKETS)] += watched ? 1 : UINT32_MAX;
}

void board_mark_staged(struct mount *mount, uint64_t ino, bool staged)
{
	struct board_keeper *keeper = mount->board_keeper;
	size_t bucket = board_bucket(ino, BOARD_STAGE_BUCKETS);

	LOCKED(&keeper->mutex);
	keeper->stages[bucket] += staged ? 1 : UINT32_MAX;
	mount->board->staged[bucket] = keeper->stages[bucket] ? UINT64_MAX : board_next_tick(mount);
}
