// OpenCL kernels, with vectors, local memory and built-in functions.
kernel void mandelbrot(global uchar4* pixels, float2 corner, float step, int width) {
  const int x = get_global_id(0), y = get_global_id(1);
  const float2 c = corner + step * (float2)(x, y);
  float2 z = 0;
  int turns = 0;
  while (turns < 255 && dot(z, z) < 4) {
    z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
    ++turns;
  }
  pixels[y * width + x] = convert_uchar4_sat((float4)(turns, 64 * log2(length(z)), sqrt(z.x), 255));
}

kernel void bitonicSort(global int* keys, local int* own) {
  const uint lane = get_local_id(0);
  own[lane] = keys[get_global_id(0)];
  for (uint run = 2; run <= get_local_size(0); run *= 2) {
    for (uint gap = run / 2; gap > 0; gap /= 2) {
      barrier(CLK_LOCAL_MEM_FENCE);
      const int a = own[lane], b = own[lane ^ gap];
      barrier(CLK_LOCAL_MEM_FENCE);
      own[lane] = ((lane & run) == 0) == ((lane & gap) == 0) ? min(a, b) : max(a, b);
    }
  }
  keys[get_global_id(0)] = own[lane];
}

kernel void nearestCentre(global const float4* points, constant float4* centres, global int* sizes) {
  int best = 0;
  float least = INFINITY;
  for (int centre = 0; centre < 12; ++centre) {
    const float far = distance(points[get_global_id(0)], centres[centre]);
    if (far < least) least = far, best = centre;
  }
  atomic_inc(sizes + best);
}
