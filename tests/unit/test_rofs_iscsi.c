#include <errno.h>
#include <sys/socket.h>

#include "rofs/iscsi/chap.h"
#include "rofs/iscsi/scsi.h"
#include "tests/unit/unit.h"

static void no_command_reads_outside_the_disk_or_its_buffer(void **state UNUSED)
{
	struct scsi_disk disk = {1000, "0123456789abcdef"};
	struct dice dice = dice_start();
	struct scsi_outcome outcome;
	unsigned reads = 0;

	for (int round = 0; round < 200000; round++) {
		uint8_t cdb[SCSI_CDB_SIZE] = {(uint8_t)round};

		for (unsigned left = dice_throw(&dice, 6); left; left--)
			cdb[1 + dice_throw(&dice, SCSI_CDB_SIZE - 1)] =
				(uint8_t)dice_number(&dice, 8);
		scsi_execute(&disk, 0, cdb, &outcome);
		reads += outcome.offset > 0;
		assert_true(!outcome.sense || !outcome.length);
		if (outcome.offset < 0)
			assert_true(outcome.length <= sizeof(outcome.data));
		else
			assert_true((uint64_t)outcome.offset + outcome.length <=
				    disk.blocks * SCSI_BLOCK_SIZE);
	}
	assert_true(reads > 100);
}

static void a_disk_past_2_tib_has_its_size_and_its_last_block(void **state UNUSED)
{
	struct scsi_disk disk = {UINT64_C(1) << 33, ""};
	struct scsi_outcome outcome;

	scsi_execute(&disk, 0, (uint8_t[SCSI_CDB_SIZE]){0x25}, &outcome);
	assert_int_equal(get_big(outcome.data, 4), UINT32_MAX);
	scsi_execute(&disk, 0, (uint8_t[SCSI_CDB_SIZE]){0x9e, 0x10, [13] = 32}, &outcome);
	assert_int_equal(get_big(outcome.data, 8), disk.blocks - 1);
	scsi_execute(&disk, 0,
		     (uint8_t[SCSI_CDB_SIZE]){0x88, [5] = 1, 255, 255, 255, 255, [13] = 1},
		     &outcome);
	assert_int_equal(outcome.offset, (disk.blocks - 1) * SCSI_BLOCK_SIZE);
}

static void offers_get_the_answers_that_their_rules_give(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{"HeaderDigest=CRC32C,None", "HeaderDigest=CRC32C"},
		{"DataDigest=None,CRC32C", "DataDigest=None"},
		{"DataDigest=CRC32", "DataDigest=Reject"},
		{"MaxConnections=8", "MaxConnections=1"},
		{"DefaultTime2Wait=2", "DefaultTime2Wait=2"},
		{"MaxBurstLength=0x400", "MaxBurstLength=1024"},
		{"MaxBurstLength=0", "MaxBurstLength=Reject"},
		{"MaxRecvDataSegmentLength=-1", "MaxRecvDataSegmentLength=Reject"},
		{"InitialR2T=No", "InitialR2T=Yes"},
		{"MaxBurst=1", "MaxBurst=NotUnderstood"},
	};
	struct terms terms = TERMS_DEFAULT;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct keys answers = {0};

		terms_negotiate(&terms, cases[i][0], &answers);
		assert_string_equal(answers.text, cases[i][1]);
		keys_clear(&answers);
	}
	assert_true(terms.header_digest && !terms.data_digest);
	assert_true(terms.burst == 1024 && terms.segment == PDU_DATA_MAX);
}

/* The response is the MD5 of byte 7, "secret" and 16 zeros. */
static void chap_takes_hexadecimal_and_base64_and_nothing_short(void **state UNUSED)
{
	struct chap chap = {.identifier = 7};

	assert_true(chap_verify(&chap, "secret", "0x02e0f9c77d1d598fdd4f7aa592362c74"));
	assert_true(chap_verify(&chap, "secret", "0bAuD5x30dWY/dT3qlkjYsdA=="));
	assert_false(chap_verify(&chap, "secreT", "0x02e0f9c77d1d598fdd4f7aa592362c74"));
	assert_false(chap_verify(&chap, "secret", "0x02e0f9c77d1d598fdd4f7aa592362c"));
	assert_false(chap_verify(&chap, "secret", "0x"));
}

static void pdus_arrive_whole_and_a_changed_bit_is_caught(void **state UNUSED)
{
	static struct pdu_stream out = {.header_digest = true, .data_digest = true}, in;
	struct dice dice = dice_start();
	uint8_t data[PDU_DATA_MAX], wire[PDU_DATA_MAX + 64];

	for (int round = 0; round < 600; round++) {
		struct pdu sent = {{PDU_NOP_OUT}, data, dice_number(&dice, 13)}, got;
		int ends[2];

		assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
		dice_fill(&dice, sent.header + AT_LUN, PDU_HEADER_SIZE - AT_LUN);
		dice_fill(&dice, data, sent.length);
		out.fd = ends[0];
		in = out;
		assert_int_equal(pdu_send(&out, &sent), 0);

		ssize_t size = read(ends[1], wire, sizeof(wire));

		wire[dice_throw(&dice, (unsigned)size)] ^=
			(uint8_t)(round % 2 << dice_throw(&dice, 8));
		assert_int_equal(write(ends[1], wire, (size_t)size), size);
		close(ends[1]);
		assert_int_equal(pdu_receive(&in, &got) != 0, round % 2);
		if (round % 2 == 0)
			assert_true(got.length == sent.length &&
				    !memcmp(got.data, data, sent.length) &&
				    !memcmp(got.header, sent.header, PDU_HEADER_SIZE));
		close(ends[0]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_command_reads_outside_the_disk_or_its_buffer),
		cmocka_unit_test(a_disk_past_2_tib_has_its_size_and_its_last_block),
		cmocka_unit_test(offers_get_the_answers_that_their_rules_give),
		cmocka_unit_test(chap_takes_hexadecimal_and_base64_and_nothing_short),
		cmocka_unit_test(pdus_arrive_whole_and_a_changed_bit_is_caught),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
