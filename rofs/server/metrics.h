/* What rofsd shows at /metrics. It names no user and no image. */
#pragma once

#include "core/setup/exporter.h"

/* The context is the struct server. */
exporter_writer rofs_write_metrics;
