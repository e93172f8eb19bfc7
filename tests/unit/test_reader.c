/* Reading ahead from the real server, against a copy of the file kept in memory. */
#include "lwfs/client/reader.h"
#include "tests/unit/rig.h"

#define FILE_MAX (6 * MIB + 123)
#define READ_BITS 21

static uint8_t content[FILE_MAX];

struct file {
	struct reader reader;
	struct user *user;
	uint64_t token;
	size_t size;
};

static int make_content(void **state UNUSED)
{
	struct dice dice = dice_start();

	dice_fill(&dice, content, sizeof(content));
	return 0;
}

static void start_at(struct file *file, size_t offset, size_t window)
{
	reader_start(&file->reader, &file->user->client, file->token, offset, window);
}

static void file_start(struct file *file, struct user *user, size_t size, size_t window)
{
	AUTO_CLOSE int fd = creat(EXPORT "/f", 0644);

	assert_int_equal(write(fd, content, size), size);
	file->user = user;
	file->token = user_create(user, "f");
	file->size = size;
	start_at(file, 0, window);
}

/* Unless it fails, a read gives all that the file has there. Its buffer has no room to spare. */
static ssize_t checked_read(struct file *file, size_t length, size_t offset)
{
	struct waiter waiter = waiter_for(RIG_PATIENCE);
	AUTO_FREE void *buffer = malloc(length);

	assert_true(reader_covers(&file->reader, offset));

	ssize_t got = reader_read(&file->reader, buffer, length, offset, &waiter);

	if (got >= 0)
		assert_int_equal(got, min(length, file->size - min(offset, file->size)));
	if (got > 0)
		assert_true(!memcmp(buffer, content + offset, got));
	return got;
}

/* Returns 0 at the end, or the error. */
static ssize_t read_on(struct file *file, size_t offset)
{
	ssize_t got;

	while ((got = checked_read(file, 50000, offset)) > 0)
		offset += got;
	return got;
}

/* A reply left on the connection would be taken for that of the read made here. */
static void assert_reader_is_done_and_client_usable(struct file *file)
{
	assert_false(reader_covers(&file->reader, file->reader.arriving));
	assert_false(file->user->client.taken[0]);
	must(file->user, OP_READ, .token = file->token, .offset = 1, .length = 9);
	assert_int_equal(file->user->reply.data_length, 9);
	assert_memory_equal(file->user->data, content + 1, 9);
}

/* Mostly in order, with steps back and forth. What is not covered starts the reader anew. */
static void random_reads_agree_with_a_model(void **state)
{
	static const size_t windows[] = {0, 4 * KIB, 128 * KIB, MIB, 64 * MIB};
	struct dice dice = dice_start();
	unsigned covered_steps = 0;
	struct file file;
	size_t offset = 0;

	file_start(&file, ME, FILE_MAX, MIB);
	for (int round = 0; round < 2000; round++) {
		size_t step = dice_throw(&dice, 4) ? 0 : dice_number(&dice, 19);

		offset = dice_throw(&dice, 2) ? offset + step : offset - min(step, offset);
		if (reader_covers(&file.reader, offset)) {
			covered_steps += step != 0;
		} else {
			reader_stop(&file.reader);
			offset %= FILE_MAX;
			start_at(&file, offset, dice_pick(&dice, windows));
		}

		ssize_t got = checked_read(&file, dice_number(&dice, READ_BITS) + 1, offset);

		assert_true(got >= 0);
		offset += got;
	}
	reader_stop(&file.reader);
	assert_true(covered_steps > 50);
}

static void end_of_file_is_reported_once_wherever_it_falls(void **state)
{
	static const size_t sizes[] = {0, 1, 50000, 128 * KIB - 1, 128 * KIB, 128 * KIB + 1, MIB};
	struct file file;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		file_start(&file, ME, sizes[i], MIB);
		assert_int_equal(read_on(&file, 0), 0);
		assert_false(reader_covers(&file.reader, sizes[i]));
		assert_false(ME->client.taken[0]);
	}
}

static void read_past_the_end_gives_nothing(void **state)
{
	struct file file;

	file_start(&file, ME, 100, MIB);
	assert_int_equal(checked_read(&file, 10, 0), 10);
	assert_false(reader_covers(&file.reader, 101));
	reader_stop(&file.reader);
	start_at(&file, 101, MIB);
	assert_int_equal(checked_read(&file, 10, 101), 0);
	assert_reader_is_done_and_client_usable(&file);
}

static void small_reads_in_order_share_requests(void **state)
{
	struct file file;

	file_start(&file, ME, FILE_MAX, MIB);
	for (size_t i = 0; i < 1000; i++)
		assert_int_equal(checked_read(&file, 100, 100 * i), 100);
	assert_int_equal(RIG->runs[OP_READ], 1);
	reader_stop(&file.reader);
}

static void stopping_early_leaves_the_client_usable(void **state)
{
	unsigned stops_in_flight = 0;
	struct file file;

	file_start(&file, ME, FILE_MAX, 0);
	for (size_t end = 1000; end < FILE_MAX / 2; end *= 2) {
		start_at(&file, 0, 4 * MIB);
		for (size_t offset = 0; offset < end; offset += 1000)
			assert_int_equal(checked_read(&file, 1000, offset), 1000);
		stops_in_flight += file.reader.channel != NULL;
		reader_stop(&file.reader);
		assert_reader_is_done_and_client_usable(&file);
	}
	assert_true(stops_in_flight >= 4);
}

static void error_of_the_server_is_not_taken_for_the_end(void **state)
{
	struct file file;

	file_start(&file, ME, FILE_MAX, MIB);
	RIG->forced_error = -EIO;
	assert_int_equal(checked_read(&file, 3 * MIB, 0), -EIO);
	assert_reader_is_done_and_client_usable(&file);
}

static void severed_connection_is_not_taken_for_the_end(void **state)
{
	struct file file;

	file_start(&file, ME, FILE_MAX, MIB);
	assert_int_equal(checked_read(&file, 300000, 0), 300000);

	struct link *link = ME->client.channels[0]->link;

	link->ops->sever(link);
	assert_int_equal(read_on(&file, 300000), -ENOTCONN);
	assert_reader_is_done_and_client_usable(&file);
}

static void stopped_server_is_not_taken_for_the_end(void **state)
{
	struct file file;

	file_start(&file, ME, FILE_MAX, 16 * KIB);
	assert_int_equal(checked_read(&file, 10, 0), 10);
	rig_restart(RIG);
	assert_int_equal(read_on(&file, 10), -ENOTCONN);
	file.token = user_create(ME, "f");
	assert_reader_is_done_and_client_usable(&file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(random_reads_agree_with_a_model),
		rig_test(end_of_file_is_reported_once_wherever_it_falls),
		rig_test(read_past_the_end_gives_nothing),
		rig_test(small_reads_in_order_share_requests),
		rig_test(stopping_early_leaves_the_client_usable),
		rig_test(error_of_the_server_is_not_taken_for_the_end),
		rig_test(severed_connection_is_not_taken_for_the_end),
		rig_test(stopped_server_is_not_taken_for_the_end),
	};

	return cmocka_run_group_tests(tests, make_content, NULL);
}
