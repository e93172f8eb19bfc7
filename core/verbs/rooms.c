#include "core/verbs/rooms.h"

#include "core/pages.h"
#include "core/verbs/budget.h"

int room_lock(struct room *room)
{
	return budget_deregister(&room->registration);
}

bool rooms_offer(struct rooms *rooms, struct ibv_pd *domain, const struct frame *frame,
		 struct region *region)
{
	struct room *room = rooms->rooms;

	while (room < rooms->rooms + ROOMS_MAX && room->is_taken)
		room++;
	if (room == rooms->rooms + ROOMS_MAX || rooms_find(rooms, frame->id) || room_lock(room))
		return false;
	if (!frame->reply_place && !room->own)
		room->own = pages_alloc(FRAME_BULK_MAX);
	room->place = frame->reply_place ?: room->own;
	room->length = min((size_t)frame->reply_room, FRAME_BULK_MAX);
	if (room->place)
		room->registration =
			budget_register(domain, room->place, room->length,
					IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	if (!room->registration)
		return false;
	room->id = frame->id;
	room->is_taken = true;
	*region = (struct region){(uintptr_t)room->place, room->registration->rkey,
				  (uint32_t)room->length};
	return true;
}

struct room *rooms_find(struct rooms *rooms, uint64_t id)
{
	for (struct room *room = rooms->rooms; room < rooms->rooms + ROOMS_MAX; room++)
		if (room->is_taken && room->id == id)
			return room;
	return NULL;
}

bool rooms_are_lent(const struct rooms *rooms)
{
	for (const struct room *room = rooms->rooms; room < rooms->rooms + ROOMS_MAX; room++)
		if (room->registration && room->place != room->own)
			return true;
	return false;
}

void rooms_free(struct rooms *rooms, bool deregister)
{
	for (struct room *room = rooms->rooms; room < rooms->rooms + ROOMS_MAX; room++) {
		if (deregister)
			room_lock(room);
		pages_free(room->own, FRAME_BULK_MAX);
	}
}
