#include "gpu.h"
KERNEL report(int n, const float *x) {
  int i = gid();
  assert(n > 0);
  if (i < n && x[i] != x[i]) printf("%s: element %d of %d is %f\n", "report", i, n, x[i]);
}
KERNEL heap(int n, int **slots) {
  int *p = (int *)malloc(n * sizeof(int));
  if (p) p[0] = gid();
  free(slots[gid()]); slots[gid()] = p;
}
