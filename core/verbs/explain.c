#include "core/verbs/verbs.h"

const char *verbs_explain(int error)
{
	switch (error) {
	case VERBS_NOT_BUILT:
		return "this build has no verbs transport; build with -Drdma=enabled, or set "
		       "transport = tcp";
	case VERBS_NO_LIBRARY:
		return "the RDMA libraries are missing; install libibverbs1, librdmacm1 and "
		       "ibverbs-providers, or set transport = tcp";
	case VERBS_NO_DEVICE:
		return "this node has no RDMA device; load the adapter's driver and rdma_ucm, add "
		       "soft-RoCE with 'rdma link add', or set transport = tcp";
	case VERBS_NO_DRIVER:
		return "the RDMA device can't be used; it must be InfiniBand or RoCE, with "
		       "ibverbs-providers installed and /dev/infiniband open to all users";
	case VERBS_NO_SHARED_QUEUE:
		return "the RDMA device lacks shared receive queues or RDMA READ, which a server "
		       "needs; use another adapter, or set transport = tcp";
	case VERBS_NO_ADDRESS:
		return "no RDMA device serves that address; use one of an interface that 'rdma "
		       "link' shows, or of IPoIB, or set transport = tcp";
	case VERBS_NO_MEMLOCK:
		return "the memlock limit is too low for RDMA; raise it with 'ulimit -l', in "
		       "limits.conf, or with LimitMEMLOCK= in the unit";
	case VERBS_NO_ANSWER:
		return "nothing answers there by RDMA; check that the server runs, that its "
		       "transport is not tcp, and the fabric with rping";
	case VERBS_REJECTED:
		return "the server rejected the RDMA connection; its log says why";
	default:
		return NULL;
	}
}
