#include "scale.h"

int blocksFor(int n) { return (n + kBlock - 1) / kBlock; }
