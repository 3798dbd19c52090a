# The programs' version too.
VERSION = "0.1.0"
