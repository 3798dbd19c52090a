# Turns the profile that bench/training.py writes into BOLT's format. A line with one word names a
# function. Each line after it is a branch from that function:
#
#   OFFSET TARGET_OFFSET COUNT [TARGET_KIND TARGET]    the target, if it is another function
NF == 1 { name = $1; next }
{ print 1, name, $1, (NF == 3 ? 1 " " name : $4 " " $5), $2, 0, $3 }
