"""Dark and white references of a line-scan camera, and the cube that they calibrate."""
