/*
 * Whatever an initiator sends, the target answers in whole PDUs, closes the unit that it has
 * opened, and opens no unit that needs a secret.
 */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "rofs/iscsi/target.h"
#include "tests/fuzz/fuzz.h"

#define BLOCKS 16

static int open_units;

static enum login_status admit(struct portal *self UNUSED, const struct visitor *visitor,
			       bool *needs_chap)
{
	*needs_chap = !strcmp(visitor->target, "closed");
	return LOGIN_SUCCESS;
}

static bool secret_of(struct portal *self UNUSED, const char *user UNUSED,
		      char secret[ISCSI_SECRET_SIZE])
{
	memcpy(secret, "0123456789abcdef", ISCSI_SECRET_SIZE);
	return true;
}

static enum login_status open_unit(struct portal *self UNUSED, const struct visitor *visitor,
				   struct unit *unit)
{
	static const atomic_uint faults;

	REQUIRE(strcmp(visitor->target, "closed") != 0);
	*unit = (struct unit){{BLOCKS, "0123456789abcdef"}, memfd_create("disk", 0), &faults, 0};
	REQUIRE(!ftruncate(unit->file, BLOCKS * SCSI_BLOCK_SIZE));
	open_units++;
	return LOGIN_SUCCESS;
}

static void close_unit(struct portal *self UNUSED, struct unit *unit)
{
	close(unit->file);
	open_units--;
}

static void list(struct portal *self UNUSED, const struct visitor *visitor UNUSED,
		 struct keys *names)
{
	for (int i = 0; i < 20; i++)
		keys_add(names, "TargetName=iqn.target-%d", i);
}

static void count(struct portal *self UNUSED, uint64_t bytes)
{
	REQUIRE(open_units == 1 && bytes <= BLOCKS * SCSI_BLOCK_SIZE);
}

/* It does not follow digests. */
static void check_answers(int socket)
{
	static uint8_t bytes[MIB];
	ssize_t size = recv(socket, bytes, sizeof(bytes), 0);
	ssize_t at = 0;

	if (size <= 0 || memmem(bytes, (size_t)size, "=CRC32C", 7))
		return;
	for (; at < size;
	     at += PDU_HEADER_SIZE + (get_big(bytes + at + AT_DATA_LENGTH, 3) + 3) / 4 * 4)
		REQUIRE((bytes[at] >= PDU_NOP_IN && bytes[at] <= PDU_LOGOUT_RESPONSE) ||
			bytes[at] == PDU_REJECT);
	REQUIRE(at == size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct portal portal = {admit, secret_of, open_unit, close_unit, list, count};
	int ends[2];

	signal(SIGPIPE, SIG_IGN);
	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	send(ends[0], data, size, 0);
	shutdown(ends[0], SHUT_WR);

	bool is_cut_short = target_serve(&portal, ends[1]) == -EAGAIN; /* the socket is full */

	REQUIRE(open_units == 0);
	if (!is_cut_short)
		check_answers(ends[0]);
	close(ends[0]);
	close(ends[1]);
	return 0;
}
