#include "bench/program/snapshot.h"

#include <errno.h>
#include <string.h>

#define HEADER_SIZE (4 * KIB)
#define MAGIC "spillway grid 1"

struct header {
	char magic[sizeof(MAGIC)];
	struct simulation simulation;
};

/* One file of a checkpoint. */
struct piece {
	const struct api *api;
	char path[PATH_ROOM];
	struct file file;
	struct box box;
};

static uint64_t count_pieces(const struct workload *workload, const struct simulation *simulation)
{
	return workload->file_per_process ? extent_volume(&simulation->cut) : 1;
}

static void find_piece(struct piece *piece, const struct workload *workload,
		       const struct simulation *simulation, int owner)
{
	pass_name_file(workload, owner, piece->path);
	piece->api = workload->api;
	piece->file = (struct file){.path = piece->path};
	piece->box = workload->file_per_process
			     ? box_of_block(&simulation->grid, &simulation->cut, owner)
			     : (struct box){.size = simulation->grid};
}

/* How many rows of `part` lie end to end in the file, and fit one transfer. */
static uint64_t run_of_rows(const struct piece *piece, const struct box *part, uint64_t row)
{
	const uint64_t *inner = part->size.along, *outer = piece->box.size.along;
	uint64_t most = LARGEST_TRANSFER / (inner[0] * sizeof(double));

	if (inner[0] < outer[0])
		return 1;
	return min(most, inner[1] < outer[1] ? inner[1] - row % inner[1] : box_rows(part) - row);
}

/* Moves `part` of one field between `packed` and the file. */
static int move_field(struct piece *piece, int field, const struct box *part, double *packed,
		      uint64_t *transfers, struct problem *problem)
{
	uint64_t field_start = field * extent_volume(&piece->box.size);
	int error = 0;

	for (uint64_t row = 0, rows; !error && row < box_rows(part); row += rows) {
		uint64_t cell = field_start + box_row_position(part, row, &piece->box);
		uint64_t offset = HEADER_SIZE + cell * sizeof(double);
		double *data = packed + row * part->size.along[0];

		rows = run_of_rows(piece, part, row);

		size_t length = rows * part->size.along[0] * sizeof(double);

		error = piece->file.writing
				? piece->api->write(&piece->file, data, length, offset, problem)
				: piece->api->read(&piece->file, data, length, offset, problem);
		++*transfers;
	}
	return error;
}

int snapshot_save(const struct workload *workload, const struct simulation *simulation, int rank,
		  struct block *block, uint64_t *transfers, struct problem *problem)
{
	const struct header header = {MAGIC, *simulation};
	struct piece piece;

	find_piece(&piece, workload, simulation, rank);
	piece.file.writing = true;
	piece.file.shared = !workload->file_per_process;

	int error = piece.api->open(&piece.file, problem);

	if (error)
		return error;
	if (workload->file_per_process || rank == 0)
		error = piece.api->write(&piece.file, &header, sizeof(header), 0, problem);
	for (int field = 0; !error && field < FIELDS; field++) {
		block_pack(block, field, &block->own);
		error = move_field(&piece, field, &block->own, block->packed, transfers, problem);
	}
	return pass_close_file(workload, &piece.file, error, problem);
}

static bool is_sound(const struct header *header)
{
	const struct simulation *saved = &header->simulation;

	return memcmp(header->magic, MAGIC, sizeof(MAGIC)) == 0 && extent_is_sound(&saved->grid) &&
	       extent_is_sound(&saved->cut) && extent_volume(&saved->cut) <= INT_MAX;
}

int snapshot_describe(const struct workload *workload, struct simulation *saved,
		      struct problem *problem)
{
	struct header header = {0};
	int error = pass_read_start(workload, &header, sizeof(header), problem);

	if (error == -ENODATA || (!error && !is_sound(&header)))
		return problem_set(problem, -EINVAL,
				   "%s: not a checkpoint; write one with -w -k, and the same -F",
				   workload->path);
	*saved = header.simulation;
	return error;
}

static int load_piece(const struct workload *workload, struct piece *piece, struct block *block,
		      uint64_t *transfers, struct problem *problem)
{
	struct box part = box_overlap(&piece->box, &block->held);

	if (!extent_volume(&part.size))
		return 0;

	int error = piece->api->open(&piece->file, problem);

	if (error)
		return error;
	for (int field = 0; !error && field < FIELDS; field++) {
		error = move_field(piece, field, &part, block->packed, transfers, problem);
		block_unpack(block, field, &part);
	}
	if (error == -ENODATA)
		problem_set(problem, error, "%s: the checkpoint is cut short; write it again",
			    piece->path);
	return pass_close_file(workload, &piece->file, error, problem);
}

int snapshot_load(const struct workload *workload, const struct simulation *saved,
		  struct block *block, uint64_t *transfers, struct problem *problem)
{
	struct piece piece;
	int error = 0;

	for (uint64_t owner = 0; !error && owner < count_pieces(workload, saved); owner++) {
		find_piece(&piece, workload, saved, owner);
		error = load_piece(workload, &piece, block, transfers, problem);
	}
	return error;
}

int snapshot_discard(const struct team *team, const struct workload *workload,
		     const struct simulation *saved, struct problem *problem)
{
	uint64_t count = count_pieces(workload, saved);
	char path[PATH_ROOM];
	int error = 0;

	for (uint64_t owner = team->rank; !error && owner < count; owner += team->size) {
		pass_name_file(workload, owner, path);
		error = workload->api->discard(path, problem);
	}
	return team_agree(team, error, problem);
}
