"""Every comparison, in the order of the report. To add one, write its module and list it here."""
from . import bandwidth, burst_buffer, images, metadata, overhead

COMPARISONS = (
    bandwidth.COMPARISON,
    metadata.COMPARISON,
    overhead.COMPARISON,
    *burst_buffer.COMPARISONS,
    *images.COMPARISONS,
)
