"""What was done to each sample, as the bits of a uint8."""

from enum import IntFlag


class Flag(IntFlag):
    """The bits of ``Restoration.flags``. A sample with none was only filtered.

    Attributes:
        REPLACED: An outlier or a dead element: its value comes from other bands and pixels.
        DESTRIPED: The offset or gain of its line was corrected.
        UNFILTERED: It passed with its noise: weak signal, a bad band, or a band given back.
        SATURATED: It lay at the sensor's ceiling, so the true value may be higher.
        FILLED: It was missing, and ``fill`` rebuilt it.
    """

    REPLACED = 1
    DESTRIPED = 2
    UNFILTERED = 4
    SATURATED = 8
    FILLED = 16
