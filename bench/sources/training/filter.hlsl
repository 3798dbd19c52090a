// A running mean, in a compute shader.
typedef vector<unsigned int, 3> uint3;
[[vk::binding(0, 0)]] RWStructuredBuffer<float> samples;
[[vk::binding(1, 0)]] RWStructuredBuffer<float> means;
[numthreads(128, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
  float sum = 0;
  for (unsigned int i = 0; i < id.y + 9; ++i) {
    float next = samples[id.x + i];
    if (next > 0) sum += next;
  }
  means[id.x] = sum / float(id.y + 9);
}
