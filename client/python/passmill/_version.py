# The programs' version too: the private daemon's socket is named after it.
VERSION = "0.1.0"
