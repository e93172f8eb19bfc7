/* A SCSI command's way back: Data-In PDUs with the status in the last, or a response alone. */
#include <errno.h>
#include <fcntl.h>

#include "rofs/iscsi/session.h"

#define COMMAND_READS 0x40
#define RESIDUAL_OVER 0x04
#define RESIDUAL_UNDER 0x02
#define DATA_HAS_STATUS 0x01
#define CHECK_CONDITION 0x02

/* Bounds the copy that a data digest needs. */
#define DIGESTED_SEGMENT_MAX (256 * KIB)

static void execute(const struct session *session, const uint8_t *header,
		    struct scsi_outcome *outcome)
{
	scsi_execute(&session->unit.disk, get_big(header + AT_LUN, 8), header + AT_CDB, outcome);
}

/*
 * The disk works on all the reads that wait while the first is being sent. Those that follow on
 * each other are left to the kernel's own reading ahead.
 */
static void warm_queued_reads(struct session *session, const struct scsi_outcome *current)
{
	int64_t end = current->offset + (int64_t)current->length;
	struct scsi_outcome queued;
	size_t place = 0;

	for (const uint8_t *header; (header = pdu_peek(&session->stream, &place));) {
		uint32_t number = (uint32_t)get_big(header + AT_CMD_SN, 4);

		if (header[0] != PDU_COMMAND)
			continue;
		execute(session, header, &queued);
		if (queued.offset < 0 || !queued.length)
			continue;
		if (queued.offset != end && (int32_t)(number - session->warmed_sn) > 0) {
			posix_fadvise(session->unit.file, queued.offset, (off_t)queued.length,
				      POSIX_FADV_WILLNEED);
			session->warmed_sn = number;
		}
		end = queued.offset + (int64_t)queued.length;
	}
}

static void set_residual(struct pdu *response, uint64_t expected, uint64_t available)
{
	if (expected == available)
		return;
	response->header[AT_FLAGS] |= available > expected ? RESIDUAL_OVER : RESIDUAL_UNDER;
	pdu_set_word(response, AT_RESIDUAL,
		     (uint32_t)(max(expected, available) - min(expected, available)));
}

static int send_data(struct session *session, const struct pdu *request,
		     const struct scsi_outcome *outcome, uint32_t length)
{
	const struct terms *terms = &session->terms;
	uint32_t segment = min(terms->segment, terms->data_digest ? DIGESTED_SEGMENT_MAX : MIB);
	int error = 0;

	for (uint32_t sent = 0, number = 0; !error && sent < length; number++) {
		struct pdu pdu = pdu_response(request, PDU_DATA_IN);
		uint32_t left_in_burst = terms->burst - sent % terms->burst;

		pdu.length = min(length - sent, min(segment & ~3U, left_in_burst));
		bool is_last = sent + pdu.length == length;

		pdu.header[AT_FLAGS] = is_last || pdu.length == left_in_burst ? PDU_FINAL : 0;
		pdu_set_word(&pdu, AT_TRANSFER_TAG, PDU_NO_TAG);
		pdu_set_word(&pdu, AT_DATA_SN, number);
		pdu_set_word(&pdu, AT_BUFFER_OFFSET, sent);
		session_number(session, &pdu, is_last);
		if (is_last) {
			pdu.header[AT_FLAGS] |= DATA_HAS_STATUS;
			set_residual(&pdu, pdu_word(request, AT_EXPECTED_LENGTH), outcome->length);
		}
		if (outcome->offset < 0) {
			pdu.data = outcome->data + sent;
			error = pdu_send(&session->stream, &pdu);
		} else {
			error = pdu_send_file(&session->stream, &pdu, session->unit.file,
					      (uint64_t)outcome->offset + sent, !is_last);
		}
		sent += (uint32_t)pdu.length;
	}
	return error;
}

int session_run_command(struct session *session, const struct pdu *request)
{
	uint32_t expected = pdu_word(request, AT_EXPECTED_LENGTH);
	struct pdu response = pdu_response(request, PDU_RESPONSE);
	uint8_t sense[2 + SCSI_SENSE_SIZE] = {0, SCSI_SENSE_SIZE};
	struct scsi_outcome outcome;

	/* Unlike an error, a lost connection sends the initiator to another server. */
	if (*session->unit.faults != session->unit.old_faults)
		return -EIO;
	execute(session, request->header, &outcome);

	bool reads = request->header[AT_FLAGS] & COMMAND_READS;
	uint32_t length = reads ? (uint32_t)min(outcome.length, expected) : 0;

	session->portal->count(session->portal, outcome.offset < 0 ? 0 : length);
	if (length) {
		warm_queued_reads(session, &outcome);
		return send_data(session, request, &outcome, length);
	}
	set_residual(&response, reads || !outcome.length ? expected : 0, outcome.length);
	if (outcome.sense) {
		scsi_sense_data(outcome.sense, sense + 2);
		response.header[AT_STATUS] = CHECK_CONDITION;
		response.data = sense;
		response.length = sizeof(sense);
	}
	return session_respond(session, &response);
}
